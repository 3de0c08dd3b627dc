"""What a backend must offer."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import BackendError, UsageError
from voxcli.grid import Bounds, Lattice, finite_bounds
from voxcli.request import Request
from voxcli.support.arrays import take
from voxcli.support.machine import require_memory
from voxcli.support.timing import Timer
from voxcli.voxels import Array, Dropped

if TYPE_CHECKING:
    from voxcli.backends.columns import ColumnKernels
    from voxcli.backends.triangles import Triangles


class Reduced(NamedTuple):
    """A backend's answer. The arrays are those of `Voxels`, and belong to the caller."""

    coords: Array
    features: Array
    counts: Array
    dropped: Dropped
    point_to_voxel: Array = None
    voxels: Array = None

    def most_points(self) -> int:
        """In one voxel, if there is any."""
        return int(self.counts.max())


class RowRuns(NamedTuple):
    """Each point's voxel, or -1. Neighbouring points mostly share one, which is then given once."""

    rows: Array
    lengths: NDArray[np.uint8] | None = None  # None if each is 1

    def by_point(self) -> Array:
        return self.rows if self.lengths is None else self.rows.repeat(self.lengths)


class Beams(NamedTuple):
    """A beam from a sensor to each point."""

    xyz: NDArray[Any]  # [N, 3], in the lattice's type
    sensors: NDArray[np.int64]  # [K, 3], in the ticks of `backends/beams.py`
    which: NDArray[np.uint32] | None  # each point's sensor; None if there is one
    hits: bool = True  # if False, the beams were cut short, and no cell holds a point at their ends

    def take(self, rows: NDArray[Any]) -> Beams:
        return self._replace(xyz=take(self.xyz, rows), which=None if self.which is None else self.which[rows])


class ScanSteps(NamedTuple):
    """The steps that `ScanKernels.prepare_scan` runs on one scan, in the order that the kernel takes them."""

    sensor: Sequence[float]  # the x, y, z from which ranges are measured
    min_range: float | None = None
    max_range: float | None = None
    drop_boxes: Sequence[float] = ()  # six float32 values a box; a point inside any box is dropped
    view: int = 0  # 0 for no camera; otherwise this and `camera` come from `steps/camera_view.py`
    camera: Sequence[float] = ()
    image_size: Sequence[float] = (0, 0)
    # 3 x 4 matrices, row by row. With True, the rotated point is rounded to float32 before it is translated.
    motions: Sequence[tuple[Sequence[float], bool]] = ()
    crop: Sequence[float] = ()  # six values, or none
    columns: Sequence[int] = ()  # the scan's columns to write after x, y, z; -1 writes `time_lag`
    time_lag: float = 0
    factors: Sequence[tuple[int, float]] = ()  # columns, each with the number that it is multiplied by first


class ScanKernels(Protocol):
    """Single passes over a table of float32 points, in place of several passes by NumPy."""

    def prepare_scan(
        self,
        scan: NDArray[np.float32],
        steps: ScanSteps,
        out: NDArray[Any],
        rows: NDArray[np.int32] | None,
        first_row: int,
        passing: NDArray[np.bool_] | None,
    ) -> tuple[int, list[int]]:
        """Writes the points that the steps keep to `out`, and their rows, from `first_row` up, to `rows`.

        Both need room for the whole scan. Returns how many points are kept, and how many are dropped by the
        minimum range, the maximum range, the boxes, the camera's view and the crop. Points that are not
        `passing` are dropped before all that.
        """

    def may_have_origin(self, xyz: NDArray[np.float32]) -> bool:
        """False only if no point is at 0,0,0."""

    def nearest_cells(self, xyz: NDArray[np.float32], lattice: Lattice, swap_xz: bool) -> NDArray[np.float32]:
        """An `[N, 4]` array: `rint((xyz - anchor) / size)`, then a column of zeros."""

    def unexplained_by_periods(self, values: NDArray[np.float32], periods: Sequence[int]) -> list[float]:
        """For each period, `unexplained` of `io/bin/ranks.py`."""


class Backend(ABC):
    """One way to run the kernels. Every backend gives the bits that `numpy` gives.

    The constructor raises `BackendError`, with the reason and what to install, if the backend cannot run
    here. Arguments are checked before they arrive, and methods may be called from several threads at once.

    `column_kernels`, `scan_kernels`, `has_map_kernels`, `computes_stats` and `trace_beams` are optional.
    """

    name: str
    device: str = "cpu"
    keep_scratch = False  # whether to keep scratch memory between calls; a `Voxelizer` sets it
    has_map_kernels = False  # whether those of `backends/maps.py` may do its work, for the running strategy
    # Whether `voxelize` follows `stats`. Its `features` are then the used fields, in either precision.
    computes_stats = False
    host_mark = ""  # a device backend's suffix for the report's stages that run on the host

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, "cpu"):
            raise UsageError(
                f"the {self.name} backend has no device {device!r}; use --backend torch for that"
            )
        self.device = "cpu"

    @property
    def column_kernels(self) -> ColumnKernels | None:
        """Kernels for a cloud's fields. With None, downsampling and streaming use NumPy."""
        return None

    @property
    def scan_kernels(self) -> ScanKernels | None:
        """Kernels for float32 scans. With None, steps and cell rules run one array operation at a time."""
        return None

    def bounds(self, xyz: NDArray[Any], threads: int | None) -> Bounds | None:
        """The bounds of the finite points of a float `[N, 3]` array."""
        return finite_bounds(*xyz.T)

    def triangles(self, xyz: Sequence[Array], corners: NDArray[np.int32], threads: int) -> Triangles:
        """The kernels for a mesh. They run on the host, and in C++ if that is built."""
        from voxcli.backends.registry import shared

        return shared("auto").triangles(xyz, corners, threads)

    @abstractmethod
    def voxelize(
        self, xyz: Array, features: Array, lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        """Voxelize `[N, 3]` points with `[N, C]` features, both in `lattice.dtype`; N and C may be 0.

        Follows the request's `reduce`, `order`, caps, `padded`, `point_map` and `threads`, and ends each
        stage with `timer.lap`. Every NaN in the reduced features is the positive quiet NaN, and of equal
        values (0.0 and -0.0) `max` and `min` keep the first. If the request is `packed`, `voxels` may be
        the kept points with no padding.
        """

    def group(self, xyz: Array, lattice: Lattice, request: Request, timer: Timer) -> Reduced:
        """`voxelize` with no features: the cells, their counts, and on request the point map."""
        if request.stats or request.makes_padded:
            request = request.replace(stats=None, padded=False)
        return self.voxelize(xyz, xyz[:, :0], lattice, request, timer)

    @abstractmethod
    def dynamic_voxelize(self, xyz: Array, lattice: Lattice, timer: Timer) -> Array:
        """`voxcli.ops` describes this operator and the next four. A bad index raises IndexError."""

    @abstractmethod
    def scatter_sum(self, features: Array, starts: Array, order: Array, timer: Timer) -> Array: ...

    @abstractmethod
    def scatter(
        self, target: Array, axis: int, index: Array, source: Array, mode: str, timer: Timer
    ) -> Array:
        """Changes `target`, which the caller owns, and returns it. `source` has the shape of `index`."""

    @abstractmethod
    def sum_last_axis(self, values: Array, timer: Timer) -> Array: ...

    @abstractmethod
    def trunc(self, values: Array, timer: Timer) -> Array: ...

    def trace_beams(
        self, beams: Beams, lattice: Lattice, state: NDArray[Any], threads: int | None
    ) -> Dropped:
        """Optional. Marks `state`, C-ordered uint8 `[Z, Y, X]`, by the rule in `backends/beams.py`."""
        raise BackendError(f"the {self.name} backend has no occupancy kernel; use --backend cpu or numpy")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def check_indices(indices: Array, length: int) -> None:
    if 0 not in indices.shape and (indices.min() < 0 or indices.max() >= length):
        raise IndexError


def packed(voxels: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """A backend's `voxels` without their padding, which it may have left out already."""
    if voxels.ndim == 2:
        return voxels
    rows, room, fields = voxels.shape
    padding_before = np.arange(rows) * room - (counts.cumsum() - counts)
    places = padding_before.repeat(counts) + np.arange(counts.sum())
    return voxels.reshape(rows * room, fields).take(places, 0)


def require_padded_fits(voxels: int, max_points: int, channels: int, itemsize: int) -> None:
    require_memory(
        voxels * max_points * channels * itemsize,
        f"the padded voxels array, {voxels:,} x {max_points:,} x {channels},",
        "lower --max-points or --max-voxels, or give --no-voxels",
    )


def require_dense_fits(channels: int, lattice: Lattice, dtype: str) -> None:
    shape = (channels, *lattice.shape[::-1])
    require_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        f"the dense array, {' x '.join(map(str, shape))},",
        "use larger voxels or a smaller range, or leave --dense out",
    )
