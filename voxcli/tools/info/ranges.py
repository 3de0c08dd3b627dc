"""Ranges of values and of space, as a report has them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Range = Sequence[float] | None  # the lowest and the highest value, or None if none is finite


def range_of(values: NDArray[Any]) -> Range:
    if not values.size:
        return None
    ends = values.min(), values.max()
    return [end.item() for end in ends] if np.isfinite(ends).all() else range_of(values[np.isfinite(values)])


def joint_range(ranges: Iterable[Range]) -> Range:
    ends = [end for one in ranges for end in one or ()]
    return [min(ends), max(ends)] if ends else None


def extent_facts(corners: Sequence[Sequence[float]] | None) -> dict[str, Any]:
    """From the lowest and the highest corner of a box."""
    if corners is None:
        return {"bounds": None, "extent": None}
    low, high = (list(map(float, corner)) for corner in corners)
    lengths = (min(end - start, np.finfo(float).max) for start, end in zip(low, high, strict=True))
    return {"bounds": {"min": low, "max": high}, "extent": list(map(float, lengths))}
