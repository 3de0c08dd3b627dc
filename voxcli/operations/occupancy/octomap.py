"""OctoMap's binary tree, `.bt`.

After a header, each inner node has two bytes, in depth-first order: two bits for each of its eight
children, of which x is the fastest index. The bits say unknown, free or occupied as a state does, or inner.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, OCCUPIED, UNKNOWN
from voxcli.errors import UsageError
from voxcli.grid import Lattice, format_numbers
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.operations.occupancy.bricks import SIDE, Bricks, Ints, first_cell

DEPTH, _BRICK_DEPTH = 16, 4
_HALF = 1 << (DEPTH - 1)  # cells from the origin to the tree's faces
INNER = 3
_ALL_ALIKE = 0x5555  # times a state: a node whose children are all leaves of that state
_BRICKS_AT_ONCE = 1024

Words = NDArray[np.uint16]


def require_tree(path: PathLike, lattice: Lattice) -> None:
    size, first = lattice.size[0], first_cell(lattice)
    if len(set(lattice.size)) > 1:
        raise UsageError(
            f"{path}: OctoMap's voxels are cubes; give one --voxel-size, such as {min(lattice.size):g}"
        )
    if np.abs(first - np.rint(first)).max() > 1e-3:
        box = np.concatenate([np.floor(first + 1e-3), np.ceil(first + lattice.shape - 1e-3)]) * size
        raise UsageError(
            f"{path}: OctoMap's cells start at multiples of the voxel size; give --range "
            f"{format_numbers(box)}, or neither --range nor --origin"
        )
    if (reach := max(-np.rint(first).min(), (np.rint(first) + lattice.shape).max())) > _HALF:
        fitting = np.ceil(size * reach / _HALF * 101) / 100
        x, y, z = (f"{0 - round(one):d}" for one in (first + np.array(lattice.shape) / 2) * size)
        shift = f"--transform 1,0,0,{x},0,1,0,{y},0,0,1,{z} to bring the map to the origin, "
        raise UsageError(
            f"{path}: at this voxel size OctoMap reaches from {-_HALF * size:.10g} to {_HALF * size:.10g}, "
            f"and the grid to {reach * size:.10g}; give {shift * (max(lattice.shape) < 2 * _HALF)}a --range "
            f"within that, or a --voxel-size of {fitting:g} or more"
        )


def write_tree(path: PathLike, bricks: Bricks, lattice: Lattice, overwrite: bool) -> None:
    require_tree(path, lattice)
    first_brick = (np.rint(first_cell(lattice)).astype(np.int64) + _HALF) // SIDE
    keys = _interleaved(bricks.places() + first_brick, DEPTH - _BRICK_DEPTH)
    order = keys.argsort()
    batches = [
        _subtrees(bricks.states(order[start : start + _BRICKS_AT_ONCE]))
        for start in range(0, len(order), _BRICKS_AT_ONCE)
    ]
    words = (
        _whole_tree(keys[order], *map(np.concatenate, zip(*batches, strict=True)))
        if batches
        else np.empty(0, "<u2")
    )
    children = sum(int(np.count_nonzero(words & (3 << shift))) for shift in range(0, 16, 2))
    nodes = children + bool(batches)
    header = f"# Octomap OcTree binary file\nid OcTree\nsize {nodes}\nres {lattice.size[0]!r}\ndata\n"
    with atomic_write(path, overwrite) as file:
        file.writelines([header.encode(), words.astype("<u2", copy=False).data])


def _interleaved(places: Ints, bits: int) -> Ints:
    """Numbers that ascend in depth-first order, from rows of x, y, z."""
    keys = np.zeros(len(places), np.int64)
    for bit in range(bits):
        for axis in range(3):
            keys |= (places[:, axis] >> bit & 1) << (3 * bit + axis)
    return keys


def _kinds(words: NDArray[Any]) -> NDArray[np.uint8]:
    """What nodes are to their parents. One with eight leaves alike is a leaf itself."""
    kinds = np.full(words.shape, INNER, np.uint8)
    for state in (UNKNOWN, FREE, OCCUPIED):
        kinds[words == state * _ALL_ALIKE] = state
    return kinds


def _depth_first(keys: list[Ints]) -> Ints:
    """The order of nodes that are listed by level from the lowest up, each level with its own keys."""
    firsts = np.concatenate([own << 3 * level for level, own in enumerate(keys)])
    levels = np.concatenate([np.full(len(own), -level) for level, own in enumerate(keys)])
    return np.lexsort((levels, firsts))


@functools.cache
def _brick_orders() -> tuple[Ints, Ints]:
    """The depth-first orders of a brick's voxels, and of the nodes above them."""
    voxels = _interleaved(np.indices((SIDE,) * 3).reshape(3, -1)[::-1].T, _BRICK_DEPTH).argsort()
    return voxels, _depth_first([np.arange(8**depth) for depth in reversed(range(_BRICK_DEPTH))])


def _subtrees(states: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Ints, Words]:
    """Each brick's kind of node, how many inner nodes it has, and the words of them all."""
    voxel_order, node_order = _brick_orders()
    kinds, levels = states.reshape(len(states), -1).take(voxel_order, 1), []
    for _ in range(_BRICK_DEPTH):
        levels.append(sum(kinds[:, child::8].astype(np.uint16) << 2 * child for child in range(8)))
        kinds = _kinds(np.asarray(levels[-1]))
    words = np.column_stack(levels).take(node_order, 1)
    inner = _kinds(words) == INNER
    return kinds[:, 0], inner.sum(axis=1), words[inner]


def _whole_tree(brick_keys: Ints, kinds: NDArray[np.uint8], lengths: Ints, of_bricks: Words) -> Words:
    """Puts the words of the nodes above the bricks among those of the bricks, whose keys ascend."""
    keys, levels, places, below = list[Ints](), list[Ints](), list[Ints](), brick_keys
    starts = lengths.cumsum() - lengths  # where each node's first brick has its words
    for _ in range(DEPTH - _BRICK_DEPTH):
        parents, firsts = np.unique(below >> 3, return_index=True)
        words = np.add.reduceat(kinds.astype(np.int64) << 2 * (below & 7), firsts)
        below, kinds, starts = parents, _kinds(words), starts[firsts]
        inner = kinds == INNER
        for found, own in ((keys, parents), (levels, words), (places, starts)):
            found.append(own[inner])
    order = _depth_first(keys)
    return np.insert(of_bricks, np.concatenate(places)[order], np.concatenate(levels)[order])
