"""The kernels for a mesh in C++."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import _voxcli_kernels as native
import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import PIECE, Floats, Measure, Triangles
from voxcli.grid import Bounds
from voxcli.support.threads import in_threads

_PIECES_A_THREAD = 1 << 18  # for fewer, starting a thread and joining its pieces takes longer than it saves
_POINTS_A_TASK = 1 << 12


class NativeTriangles(Triangles):
    def __init__(self, xyz: Iterable[NDArray[Any]], corners: NDArray[np.int32], threads: int = 1) -> None:
        # The kernels count strides in whole values, which those of a file's records need not be.
        self._mesh = native.Mesh([axis if axis.flags.aligned else axis.copy() for axis in xyz], corners)
        self.axes, self.corners, self.threads = self._mesh.axes, corners, threads

    def bounds(self) -> Bounds:
        low, high = self._mesh.bounds()
        return tuple(low), tuple(high)

    def measure(self, measures: Sequence[Measure]) -> None:
        self._mesh.measure(measures)

    def expected_pieces(self, shape: Sequence[int]) -> float:
        return self._mesh.expected_pieces(shape)

    def pieces(self, shape: Sequence[int], expected: float) -> NDArray[Any]:
        tasks = 1 if self.threads == 1 else min(4 * self.threads, int(expected / _PIECES_A_THREAD) or 1)

        if tasks == 1:
            parts = list(self._cut(0, len(self.corners), shape, expected))
        else:
            ends = list(itertools.pairwise(len(self.corners) * task // tasks for task in range(tasks + 1)))
            shares = in_threads(
                lambda own: list(self._cut(*own, shape, expected / tasks)), ends, self.threads
            )
            parts = list(itertools.chain(*shares))
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return np.ndarray(len(rows), PIECE, rows)

    def _cut(
        self, start: int, stop: int, shape: Sequence[int], expected: float
    ) -> Iterator[NDArray[np.int32]]:
        """In as many arrays as it takes, and at least one."""
        for doublings in itertools.count():
            part, start, count = self._mesh.cut(start, stop, shape, int(1.25 * expected + 256) << doublings)
            yield part[:count]
            if start == stop:
                return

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
