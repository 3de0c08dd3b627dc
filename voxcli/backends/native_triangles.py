"""The kernels for a mesh in C++."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import _voxcli_kernels as native
import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import PIECE, Floats, Triangles
from voxcli.support.threads import in_threads

_PIECES_A_THREAD = 1 << 18  # for fewer, starting a thread and joining its pieces takes longer than it saves
_POINTS_A_TASK = 1 << 12


class NativeTriangles(Triangles):
    def __init__(self, axes: Floats, corners: NDArray[np.int32], threads: int = 1) -> None:
        super().__init__(axes, corners, threads)
        self._mesh = native.Mesh(axes, corners)

    def expected_pieces(self, shape: Sequence[int]) -> float:
        return self._mesh.expected_pieces(shape)

    def pieces(self, shape: Sequence[int], expected: float) -> NDArray[Any]:
        tasks = 1 if self.threads == 1 else min(4 * self.threads, int(expected / _PIECES_A_THREAD) or 1)

        def cut(ends: tuple[int, int]) -> list[NDArray[np.int32]]:
            (start, stop), room, parts = ends, int(1.25 * expected / tasks) + 256, list[NDArray[np.int32]]()
            while start < stop or not parts:
                part = np.empty((room, 4), np.int32)
                start, count = self._mesh.cut(start, stop, shape, part)
                parts.append(part[:count])
                room *= 2
            return parts

        ends = itertools.pairwise(len(self.corners) * task // tasks for task in range(tasks + 1))
        parts = [part for own in in_threads(cut, list(ends), self.threads) for part in own]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).view(PIECE)[:, 0]

    def weights(self, pieces: NDArray[Any]) -> Floats:
        weights = np.empty((2, len(pieces)))
        self._mesh.weigh(pieces.view(np.int32).reshape(-1, 4), weights)
        return weights

    @functools.cached_property
    def _tree(self) -> Any:
        return native.WindingTree(self._mesh)

    def winds_around(self, points: Floats, winding_number: float) -> NDArray[np.bool_]:
        tree, found = self._tree, np.empty(len(points), bool)
        tasks = [slice(start, start + _POINTS_A_TASK) for start in range(0, len(points), _POINTS_A_TASK)]
        in_threads(lambda rows: tree.exceeds(points[rows], winding_number, found[rows]), tasks, self.threads)
        return found
