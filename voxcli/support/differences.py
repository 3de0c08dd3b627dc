"""What comparing any two results shares: a difference, and whether two grids have the same cells."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from voxcli.grid import Lattice


class Difference(NamedTuple):
    name: str  # of the setting or the array
    kind: str
    sentence: str
    figures: Mapping[str, Any]  # what the sentence says, for programs

    def __str__(self) -> str:
        return f"{self.name}: {self.sentence}"

    def details(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind, **_for_json(self.figures)}


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become text."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Mapping):
        return {key: _for_json(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def setting_differences(
    a: Mapping[str, Any], b: Mapping[str, Any], keys: Iterable[str]
) -> Iterator[Difference]:
    for key in keys:
        if a[key] != b[key]:
            yield Difference(key, "setting", f"{a[key]} in A, {b[key]} in B", {"a": a[key], "b": b[key]})


def missing_array(name: str, is_in_a: bool) -> Difference:
    side = "A" if is_in_a else "B"
    return Difference(name, "array", f"only in {side}", {"only_in": side.lower()})


def other_cells(count_a: int, count_b: int) -> Difference:
    sentence = f"{count_a:,} in A, {count_b:,} in B; they are not compared, since the grids' cells differ"
    return Difference("voxels", "not compared", sentence, {"a": count_a, "b": count_b})


def anchor_shift(a: Lattice, b: Lattice, are_columns: bool = False) -> NDArray[np.int64] | None:
    """How many cells `b`'s anchor is past `a`'s. None if their cells are not the same boxes in space.

    Columns are the same whatever their heights.
    """
    if are_columns:
        b = dataclasses.replace(b, size=(*b.size[:2], a.size[2]), anchor=(*b.anchor[:2], a.anchor[2]))
    shift = np.subtract(b.anchor, a.anchor, dtype=np.float64) / a.size
    # Some files store a size or a corner in float32.
    is_whole = np.abs(shift - shift.round()).max() < 1e-3 and np.abs(shift).max() < 2**53
    return shift.round().astype(np.int64) if is_whole and np.allclose(a.size, b.size, 1e-6, 0) else None
