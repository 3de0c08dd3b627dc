"""Finding the rectangles that meet, in time that follows their number and that of the pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.las.outline import Outline
from voxcli.support.arrays import runs_of

# `[N, 4]`: the lowest x and y, and the highest. The edges belong to them.
Rectangles = NDArray[np.float64]
Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]

_FEW = 64
_PAIRS_AT_ONCE = 1 << 18
_MOST_SQUARES = 2**30  # a side


def rectangles_of(tiles: Sequence[Outline]) -> Rectangles:
    return np.array([tile.low[:2] + tile.high[:2] for tile in tiles], np.float64).reshape(-1, 4)


def meet(one: Rectangles, other: Rectangles) -> NDArray[np.bool_]:
    return np.asarray(((one[..., :2] <= other[..., 2:]) & (other[..., :2] <= one[..., 2:])).all(axis=-1))


def within(rectangle: Any, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_]:
    west, south, east, north = rectangle
    return np.asarray((x >= west) & (x <= east) & (y >= south) & (y <= north))


def neighbours(rectangles: Rectangles) -> list[list[int]]:
    """For each, the places of those that it meets, ascending."""
    found: list[list[int]] = [[] for _ in rectangles]
    for ones, others in meeting_pairs(rectangles):
        for one, other in zip(ones.tolist(), others.tolist(), strict=True):
            found[one].append(other)
            found[other].append(one)
    return list(map(sorted, found))


def meeting_pairs(rectangles: Rectangles) -> Iterator[Pairs]:
    """Each pair once, a block at a time, so that a search can end early where all meet.

    Those of about one size are sorted into squares of that size, together with all the smaller ones.
    """
    if len(rectangles) <= _FEW:
        ones, others = np.nonzero(np.triu(meet(rectangles[:, None], rectangles), 1))
        yield ones, others
        return
    rectangles = rectangles - np.tile(rectangles[:, :2].min(axis=0), 2)
    sides = np.maximum(rectangles[:, 2:] - rectangles[:, :2], (rectangles.max() or 1) / _MOST_SQUARES)
    levels = np.ceil(np.log2(sides.max(axis=1)) / 2)
    for level in sorted({*levels.tolist()}):
        squares = (rectangles // sides[levels <= level].max(axis=0)[[0, 1, 0, 1]]).astype(np.int64)
        large, keys = _in_squares(squares, np.flatnonzero(levels == level))
        others, other_keys = _in_squares(squares, np.flatnonzero(levels <= level))
        starts, ends = (other_keys.searchsorted(keys, side) for side in ("left", "right"))
        blocks = np.cumsum(ends - starts) // _PAIRS_AT_ONCE
        for block in np.split(np.arange(len(large)), np.flatnonzero(np.diff(blocks)) + 1):
            counts = ends[block] - starts[block]
            one, other = large[block].repeat(counts), others[runs_of(starts[block], counts)]
            # Two may share several squares, and count in the first of those.
            is_new = keys[block].repeat(counts) == _key(*np.maximum(squares[one, :2], squares[other, :2]).T)
            is_new &= (levels[other] < level) | (one < other)
            found = is_new & meet(rectangles[one], rectangles[other])
            yield one[found], other[found]


def _key(x: NDArray[np.int64], y: NDArray[np.int64]) -> NDArray[np.int64]:
    return x * (2 * _MOST_SQUARES) + y


def _in_squares(
    squares: NDArray[np.int64], chosen: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each of the `chosen` once for every square that it reaches, and those squares' ascending keys."""
    x, y, last_x, last_y = squares[chosen].T
    widths = last_x - x + 1
    counts = widths * (last_y - y + 1)
    rows, columns = np.divmod(runs_of(np.zeros_like(counts), counts), widths.repeat(counts))
    keys = _key(x.repeat(counts) + columns, y.repeat(counts) + rows)
    order = keys.argsort(kind="stable")
    return chosen.repeat(counts)[order], keys[order]


def open_sides(rectangles: Rectangles) -> tuple[Any, Any]:
    """Whether each lies beside a gap among the others, and whether it has room for another on any side.

    A gap is within the bounds of them all, or at the end of a single row, and not beside one that is alone.
    """
    low, high = rectangles[:, None, :2], rectangles[:, None, 2:]
    directions = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
    usual = np.median(high - low, axis=0)[0]
    reach = (high - low) / 2 + usual / 4
    probes = np.tile(((low + high) / 2 + directions * reach).reshape(-1, 2), 2)
    is_open = np.ones(len(rectangles) + len(probes), bool)
    for ones, others in meeting_pairs(np.concatenate([rectangles, probes])):
        is_open[np.maximum(ones, others)[np.minimum(ones, others) < len(rectangles)]] = False
    is_open = is_open[len(rectangles) :]
    is_one_wide = low.max(axis=0)[0] < high.min(axis=0)[0] - usual / 2
    ends = usual * is_one_wide[::-1]
    is_gap = is_open & meet(probes, np.append(low.min(axis=0) - ends, high.max(axis=0) + ends))
    has_company = np.array(list(map(bool, neighbours(rectangles + np.append([0, 0], 1.5 * usual)))))
    is_beside_a_gap, has_room = (one.reshape(-1, len(directions)).any(axis=1) for one in (is_gap, is_open))
    return is_beside_a_gap & has_company, has_room
