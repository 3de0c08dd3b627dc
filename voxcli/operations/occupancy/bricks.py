"""The states of a large grid, in small cubes that exist only where something is known."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import OCCUPIED, UNKNOWN
from voxcli.grid import Lattice
from voxcli.support.machine import require_memory

SIDE = 16  # voxels, so that a row of a brick is the bits of one number
Ints = NDArray[np.int64]
States = NDArray[np.uint8]

_PAGE = 4096  # bricks
_VOXELS_AT_ONCE = 4 << 20
_BITS = np.dtype("<u2")


def first_cell(lattice: Lattice) -> NDArray[np.float64]:
    """The grid's lowest corner, in cells from the world's origin."""
    return np.array(lattice.anchor) / lattice.size + np.array(lattice.offset, np.float64)


class Bricks:
    """Two bits a voxel: whether it is known, and whether it is occupied. Triples are x, y, z.

    Bricks line up with the world's origin, as the nodes of OctoMap's tree do, and not with the grid's corner.
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, lattice: Lattice) -> None:
        self.shape = lattice.shape
        self.lead: Ints = (np.rint(first_cell(lattice)) % SIDE).astype(np.int64)  # of brick 0, before cell 0
        self._slots: dict[tuple[int, ...], int] = {}  # by each brick's place
        self._pages: list[NDArray[Any]] = []  # [brick, known or occupied, z, y]

    @classmethod
    def of(cls, state: States, lattice: Lattice) -> Bricks:
        (bricks := cls(lattice)).add(state, np.zeros(3, np.int64))
        return bricks

    def add(self, part: States, corner: Ints) -> None:
        """Merges in the `[Z, Y, X]` states from the cell `corner` on. Occupied beats free."""
        height = SIDE * max(1, _VOXELS_AT_ONCE // (SIDE * part[0].size))
        for z in range(-int((corner + self.lead)[2] % SIDE), len(part), height):
            self._add_at_once(part[max(z, 0) : z + height], corner + np.array([0, 0, max(z, 0)]))

    def _add_at_once(self, part: States, corner: Ints) -> None:
        first, before = np.divmod(corner + self.lead, SIDE)
        after = -(before + part.shape[::-1]) % SIDE
        if before.any() or after.any():
            part = np.pad(part, np.stack([before, after], 1)[::-1])
        layers, rows, columns = (length // SIDE for length in part.shape)
        words = np.ascontiguousarray(part).view(np.uint64).reshape(layers, SIDE, rows, SIDE, columns, -1)
        # Most bricks are empty, which is found out eight voxels at a time.
        z, y, x = np.nonzero(np.bitwise_or.reduce(np.bitwise_or.reduce(words, 1), 2).any(axis=3))
        states = words.view(f"V{SIDE}")[z, :, y, :, x].view(np.uint8)
        # Packing takes any value but 0 for a set bit.
        bits = (np.packbits(some, bitorder="little") for some in (states, states == OCCUPIED))
        planes = np.stack([plane.view(_BITS).reshape(-1, SIDE, SIDE) for plane in bits], 1)
        for page, places, chosen in self._by_page(self._slots_for(np.stack([x, y, z], 1) + first)):
            page[places] |= planes[chosen]

    def occupy(self, cells: NDArray[Any]) -> None:
        places, within = np.divmod(cells + self.lead, SIDE)
        numbers = np.ravel_multi_index(tuple(places.T), tuple(places.max(axis=0, initial=0) + 1))
        _, firsts, which = np.unique(numbers, return_index=True, return_inverse=True)
        for page, own, chosen in self._by_page(self._slots_for(places[firsts])[which]):
            x, y, z = within[chosen].T
            for plane in (0, 1):
                np.bitwise_or.at(page[:, plane], (own, z, y), (1 << x).astype(_BITS))

    def _slots_for(self, places: Ints) -> Ints:
        slots = [self._slots.setdefault(place, len(self._slots)) for place in map(tuple, places.tolist())]
        while len(self._pages) * _PAGE < len(self._slots):
            page = np.zeros((_PAGE, 2, SIDE, SIDE), _BITS)
            missing = len(self._slots) // _PAGE + 1 - len(self._pages)
            require_memory(
                missing * page.nbytes, "the rest of the occupancy grid", "use larger voxels or --max-range"
            )
            self._pages.append(page)
        return np.array(slots, np.int64)

    def _by_page(self, slots: Ints) -> Iterator[tuple[NDArray[Any], Ints, Ints]]:
        """Each page that has some of the slots, their places in it, and their positions among `slots`."""
        numbers, places = np.divmod(slots, _PAGE)
        order = numbers.argsort(kind="stable")
        for start, end in itertools.pairwise(np.flatnonzero(np.diff(numbers[order], prepend=-1, append=-1))):
            chosen = order[start:end]
            yield self._pages[numbers[chosen[0]]], places[chosen], chosen

    def places(self) -> Ints:
        """Of each brick, in bricks. A brick's row here is its number for `states`."""
        return np.array(list(self._slots), np.int64).reshape(-1, 3)

    def states(self, numbers: Ints, layers: slice = slice(None)) -> States:
        """`[brick, z, y, x]`, with only some `layers` of each."""
        planes = np.empty((len(numbers), 2, len(range(SIDE)[layers]), SIDE), _BITS)
        for page, places, chosen in self._by_page(numbers):
            planes[chosen] = page[:, :, layers][places]
        bits = np.unpackbits(planes.view(np.uint8), bitorder="little").reshape(*planes.shape, SIDE)
        return bits[:, 0] + bits[:, 1]

    def cells(self, state: int) -> Ints:
        """Of the voxels that are free, or occupied. They ascend by z, y and x."""
        corners, found = self.places() * SIDE - self.lead, [np.empty((0, 3), np.int64)]
        for start in range(0, len(corners), _PAGE):
            numbers = np.arange(start, min(start + _PAGE, len(corners)))
            brick, *within = np.nonzero(self.states(numbers) == state)
            found.append(corners[numbers[brick]] + np.stack(within[::-1], 1))
        cells = np.concatenate(found)
        return cells[np.lexsort(cells.T)]

    def totals(self) -> tuple[int, int]:
        """How many voxels are known, and how many of them occupied."""
        counts = np.zeros(2, np.int64)
        for page in self._pages:
            counts += [
                np.count_nonzero(np.unpackbits(page[:, plane].copy().view(np.uint8))) for plane in (0, 1)
            ]
        return int(counts[0]), int(counts[1])

    def known_heights(self, heights: range) -> list[int]:
        """Those of the heights, in cells, at which any voxel is known."""
        levels, found = self.places()[:, 2], set[int]()
        for page, start in zip(self._pages, range(0, len(levels), _PAGE), strict=True):
            bricks, within = np.nonzero(page[: len(levels) - start, 0].any(axis=2))
            found.update(np.unique(levels[start + bricks] * SIDE + within - self.lead[2]).tolist())
        return sorted(filter(heights.__contains__, found))

    def layers(self, heights: Iterable[int] | None = None) -> Iterator[States]:
        """Each `[Y, X]` layer of the grid from the lowest up, or those at some `heights`, in cells."""
        (width, depth, height), (left, front, below), places = self.shape, self.lead, self.places()
        columns, rows = (left + width) // SIDE + 1, (front + depth) // SIDE + 1
        require_memory(
            2 * rows * columns * SIDE**2,
            "a layer of the occupancy grid",
            "use larger voxels or a smaller range",
        )
        for z in range(height) if heights is None else heights:
            level, within = divmod(z + below, SIDE)
            numbers = np.flatnonzero(places[:, 2] == level)
            layer = np.full((rows, SIDE, columns, SIDE), UNKNOWN, np.uint8)
            layer[places[numbers, 1], :, places[numbers, 0]] = self.states(
                numbers, slice(within, within + 1)
            )[:, 0]
            yield layer.reshape(rows * SIDE, -1)[front : front + depth, left : left + width]
