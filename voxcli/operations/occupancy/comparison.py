"""Where two occupancy grids differ."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from voxcli.operations.occupancy.result import GRIDS, Occupancy

_STATES = ("unknown", "free", "occupied")


def differences(a: Occupancy, b: Occupancy) -> list[str]:
    """One line for each difference. Across layouts, an array that only one of them has is none."""
    first, second = a.meta["grid"], b.meta["grid"]
    lines = [f"{key}: {first[key]} in A, {second[key]} in B" for key in first if first[key] != second[key]]
    return lines + list(_array_differences(a, b)) if a.state.shape == b.state.shape else lines


def _array_differences(a: Occupancy, b: Occupancy) -> Iterator[str]:
    alike = a.history.get("layout") == b.history.get("layout")
    for name in GRIDS:
        first, second = getattr(a, name), getattr(b, name)
        if first is None or second is None:
            other = second if first is None else first
            if other is not None and (alike or (name == "labels" and other.any())):
                yield f"{name}: only in {'B' if first is None else 'A'}"
        elif (unequal := first != second).any():
            place = np.unravel_index(unequal.argmax(), unequal.shape)
            yield (
                f"{name}: {np.count_nonzero(unequal):,} of {unequal.size:,} voxels differ; the first is "
                f"x, y, z = {list(map(int, place[::-1]))}: {first[place]} in A, {second[place]} in B"
            )
            if name == "state":
                for pair, count in enumerate(np.bincount(first[unequal] * 3 + second[unequal])):
                    if count:
                        yield f"state: {count:,} are {_STATES[pair // 3]} in A and {_STATES[pair % 3]} in B"
    if alike and not np.array_equal(a.sensors, b.sensors):
        yield f"sensors: the paths differ, with {len(a.sensors):,} positions in A and {len(b.sensors):,} in B"
