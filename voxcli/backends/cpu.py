"""The `cpu` backend: the C++ kernels in `csrc/`."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Beams, Reduced, ScanKernels, ScanSteps, require_padded_fits
from voxcli.backends.reference import NumpyBackend
from voxcli.errors import BackendError
from voxcli.grid import Bounds, Lattice
from voxcli.options.reductions import FOLDS, KINDS, fraction_of, kind_of, parse_statistics
from voxcli.options.table import MAX_POINTS, SCATTER_MODES
from voxcli.request import Request
from voxcli.support.machine import available_cores
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.backends.columns import ColumnKernels
    from voxcli.backends.triangles import Triangles

try:
    import _voxcli_kernels as native
except ImportError as error:
    raise BackendError(
        f"the cpu backend's kernels are not built ({error}); install a C++17 compiler, then reinstall voxcli"
    ) from error

# Up to this many points the kernels use one thread, and their scratch memory is small enough to keep.
_SMALL_CLOUD = 1 << 19
_SMALL_BATCH = 1 << 21  # that of a batch is kept up to so many

_REDUCTIONS = {name: number for number, name in enumerate(FOLDS)}
_ARITHMETIC = frozenset(map(np.dtype, ("f4", "f8", "i4", "i8", "u4", "u8")))


class CpuBackend(NumpyBackend):
    """Arrays of a type that has no native kernel are left to the `numpy` backend."""

    name = "cpu"
    has_map_kernels = True
    computes_stats = True

    def __init__(self, device: str | None = None) -> None:
        super().__init__(device)
        offered = native.instruction_sets()
        chosen = os.environ.get("VOXCLI_INSTRUCTION_SET") or offered[0]
        if chosen not in offered:
            raise BackendError(
                f"VOXCLI_INSTRUCTION_SET is {chosen!r}; this processor runs {', '.join(offered)}"
            )
        self.device = f"cpu ({chosen})"
        self._kernels = native.kernels_for(chosen)
        self._idle: list[Any] = []  # workspaces; pop and append are atomic, so no lock is held across a fork
        self._idle_groupers: list[Any] = []
        self._last_lattice: tuple[Lattice | None, Any] = (None, None)

    @functools.cached_property
    def column_kernels(self) -> ColumnKernels:
        from voxcli.backends.columns import ColumnKernels

        return ColumnKernels(self._kernels)

    @property
    def scan_kernels(self) -> ScanKernels:
        return self

    def bounds(self, xyz: NDArray[Any], threads: int | None) -> Bounds | None:
        low, high = self._kernels.bounds(xyz, 1 if len(xyz) <= _SMALL_CLOUD else threads or available_cores())
        return (tuple(low), tuple(high)) if low[0] <= high[0] else None

    def voxelize(
        self, xyz: NDArray[Any], features: NDArray[Any], lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = native.Workspace(self._kernels)
        last = self._last_lattice
        if last[0] is not lattice:  # the cache's hash alone would take as long as a small cloud
            last = self._last_lattice = lattice, _native_lattice(lattice)
        small = len(xyz) < _SMALL_CLOUD
        threads = 1 if small else request.threads or available_cores()
        max_points, max_voxels = request.max_points, request.max_voxels
        caps = (max_points or MAX_POINTS, max_voxels or MAX_POINTS) if max_points or max_voxels else (0, 0)
        rows, dropped, cells_seconds = workspace.group(xyz, last[1], threads, *caps)
        timer.lap_part("cells", cells_seconds)
        padded_points = max_points if max_points and request.makes_padded else 0
        if padded_points:  # also if it is packed, or the file could not be loaded
            require_padded_fits(rows, padded_points, features.shape[1], features.itemsize)
        timer.lap("group")

        layout = request.order == "xyz", bool(request.point_map)
        if request.stats:
            arrays = workspace.summarize(features, _native_statistics(request.stats), *layout)
        else:
            how = _REDUCTIONS[request.reduce]
            arrays = workspace.reduce(features, how, *layout, padded_points, request.packed)
        coords, reduced, counts, point_to_voxel, padded = arrays
        if small or self.keep_scratch:
            self._idle.append(workspace)
        del workspace
        timer.lap("reduce")
        return Reduced(coords, reduced, counts, Dropped(*dropped), point_to_voxel, padded)

    def triangles(self, xyz: Sequence[NDArray[Any]], corners: NDArray[np.int32], threads: int) -> Triangles:
        from voxcli.backends.native_triangles import NativeTriangles

        return NativeTriangles(xyz, corners, threads)

    def group_batch(
        self, xyz: NDArray[Any], batch: NDArray[Any] | None, lattice: Lattice, threads: int
    ) -> tuple[NDArray[np.int32], ...] | None:
        """The `coords`, `index` and `counts` of `voxcli.nn.Groups`. None unless the batch index ascends."""
        try:
            grouper = self._idle_groupers.pop()
        except IndexError:
            grouper = native.BatchGrouper(self._kernels)
        arrays = grouper.group(xyz, batch, _native_lattice(lattice), threads)
        if len(xyz) <= _SMALL_BATCH:
            self._idle_groupers.append(grouper)
        return arrays

    def unpack(
        self, points: NDArray[Any], counts: NDArray[np.int32], max_points: int, reduce: str
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        require_padded_fits(len(counts), max_points, points.shape[1], points.itemsize)
        return self._kernels.unpack(points, _packed(counts), max_points, _REDUCTIONS[reduce])

    def dynamic_voxelize(self, xyz: NDArray[Any], lattice: Lattice, timer: Timer) -> NDArray[np.int32]:
        cells = self._kernels.dynamic_voxelize(xyz, _native_lattice(lattice))
        timer.lap("kernel")
        return cells

    def prepare_scan(
        self,
        scan: NDArray[np.float32],
        steps: ScanSteps,
        out: NDArray[Any],
        rows: NDArray[np.int32] | None,
        first_row: int,
        passing: NDArray[np.bool_] | None,
    ) -> tuple[int, list[int]]:
        mask = None if passing is None else passing.view(np.uint8)
        return self._kernels.prepare(scan, native.Steps(*steps), out, rows, first_row, mask)

    def may_have_origin(self, xyz: NDArray[np.float32]) -> bool:
        return self._kernels.may_have_origin(xyz)

    def nearest_cells(self, xyz: NDArray[np.float32], lattice: Lattice, swap_xz: bool) -> NDArray[np.float32]:
        cells = np.empty((len(xyz), 4), np.float32)
        self._kernels.nearest_cells(xyz, _native_lattice(lattice), swap_xz, cells)
        return cells

    def unexplained_by_periods(self, values: NDArray[np.float32], periods: Sequence[int]) -> list[float]:
        return native.unexplained_by_periods(values, periods)

    def scatter_sum(
        self, features: NDArray[Any], starts: NDArray[Any], order: NDArray[Any], timer: Timer
    ) -> NDArray[Any]:
        sums = np.empty((len(starts), features.shape[1]), features.dtype)
        starts, order = _packed(starts.astype(np.int64, copy=False)), _packed(order)
        self._kernels.scatter_sum(features, starts, order, sums)
        timer.lap("kernel")
        return sums

    def scatter(
        self,
        target: NDArray[Any],
        axis: int,
        index: NDArray[Any],
        source: NDArray[Any],
        mode: str,
        timer: Timer,
    ) -> NDArray[Any]:
        if mode != "replace" and target.dtype not in _ARITHMETIC:
            return super().scatter(target, axis, index, source, mode, timer)
        index, source = (np.require(array, requirements="A") for array in (index, source))
        self._kernels.scatter(target, axis, index, source, SCATTER_MODES.index(mode))
        timer.lap("kernel")
        return target

    def sum_last_axis(self, values: NDArray[Any], timer: Timer) -> NDArray[Any]:
        if not self._kernels.has_elementwise:
            return super().sum_last_axis(values, timer)
        sums = np.empty(values.shape[:-1], values.dtype)
        self._kernels.sum_last_axis(_packed(values), sums)
        timer.lap("kernel")
        return sums

    def trunc(self, values: NDArray[Any], timer: Timer) -> NDArray[Any]:
        if not self._kernels.has_elementwise or values.dtype == np.float64:
            return super().trunc(values, timer)
        whole = np.empty(values.shape, values.dtype)
        self._kernels.trunc(_packed(values), whole)
        timer.lap("kernel")
        return whole

    def trace_beams(
        self, beams: Beams, lattice: Lattice, state: NDArray[Any], threads: int | None
    ) -> Dropped:
        xyz, sensors, which, hits = beams
        which = None if which is None else _packed(which)
        threads = threads or available_cores()
        return Dropped(
            *self._kernels.trace_beams(
                xyz, _packed(sensors), which, _native_lattice(lattice), threads, state, hits
            )
        )


def _packed(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy(order="C")


@functools.lru_cache(maxsize=64)
def _native_lattice(lattice: Lattice) -> Any:
    return native.lattice(lattice.size, lattice.anchor, tuple(map(float, lattice.offset)), lattice.shape)


@functools.lru_cache(maxsize=16)
def _native_statistics(items: tuple[str, ...]) -> list[tuple[int, int, float]]:
    parsed = parse_statistics(items)
    return [
        (KINDS.index(kind_of(one.word)), parsed.column_of(one), fraction_of(one.word)) for one in parsed.items
    ]
