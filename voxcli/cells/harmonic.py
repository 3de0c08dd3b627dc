"""Finding the cells whose winding number passes a test, while testing few of them.

Away from the triangles a winding number is harmonic: it has no peak and no pit. So wherever it passes a
given value, it does so on a sheet that hangs from them. It is enough to test the cells beside the surface,
those along the sheets, and one cell of each space that these leave.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from voxcli.cells.spaces import KeyedBox, Keys, Spaces, places_among

_AROUND = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_BESIDE = _AROUND[np.abs(_AROUND).sum(axis=1) == 1]

Mask = NDArray[np.bool_]


class HarmonicRegion:
    def __init__(
        self, box: KeyedBox, surface: Keys, enclosed: tuple[Keys, Keys], test: Callable[[Keys], Mask]
    ) -> None:
        """The `enclosed` runs, as their starts and lengths, are left out."""
        self._box, self._test = box, test
        self._enclosed_starts, self._enclosed_stops = enclosed[0], np.append(np.add(*enclosed), 0)
        # In the order of their keys: 1 for a cell that passed, -1 for one that failed, and 0 for the surface.
        self._known, self._answers = surface, np.zeros(len(surface), np.int8)
        self._fringe = [np.empty((2, 0), np.int64)]  # the keys beside tested cells, with those cells' answers

    def runs(self) -> tuple[Keys, Keys]:
        """The starts and the lengths of the runs of cells that pass."""
        front = self._untested(self._box.neighbours(self._known, _BESIDE)[0])
        while True:
            while len(front):
                front = self._advance(front)
            spaces = self._box.spaces(self._known)
            passes = self._test_each(spaces)
            # A space that disagrees with a tested neighbour has a sheet that was not yet found.
            keys, answers = np.concatenate(self._fringe, axis=1)
            own = passes.take(spaces.starts.searchsorted(keys, "right") - 1) if len(passes) else answers > 0
            if not len(front := self._untested(keys[own != (answers > 0)])):
                break
        single = self._known[self._answers > 0]
        return np.append(single, spaces.starts[passes]), np.append(
            np.ones_like(single), spaces.lengths[passes]
        )

    def _advance(self, front: Keys) -> Keys:
        """Tests these cells, and returns the next: those around any sheet that they show."""
        own, places = np.where(self._test(front), 1, -1), self._known.searchsorted(front)
        self._known, self._answers = (
            np.insert(self._known, places, front),
            np.insert(self._answers, places, own),
        )
        beside, whose = self._box.neighbours(front, _BESIDE)
        places, own = places_among(self._known, beside), own[whose]
        self._fringe.append(np.array([beside[places < 0], own[places < 0]]))
        differs = (places >= 0) & (self._answers[places] == -own)
        on_a_sheet = np.union1d(beside[differs], front[whose[differs]])
        return self._untested(self._box.neighbours(on_a_sheet, _AROUND)[0])

    def _test_each(self, spaces: Spaces) -> Mask:
        """For each run, whether its space's first cell passes."""
        passes = (spaces.numbers == np.arange(len(spaces.numbers))) & self._are_open(spaces.starts)
        passes[passes] = self._test(spaces.starts[passes])
        return passes[spaces.numbers]

    def _are_open(self, keys: Keys) -> Mask:
        return keys >= self._enclosed_stops[self._enclosed_starts.searchsorted(keys, "right") - 1]

    def _untested(self, keys: Keys) -> Keys:
        keys = np.sort(keys, kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return keys[(places_among(self._known, keys) < 0) & self._are_open(keys)]
