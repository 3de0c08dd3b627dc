"""The result of voxelizing a cloud."""

from __future__ import annotations

import collections
import functools
import json
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.grid import AXES, Bounds, Lattice, format_numbers
from voxcli.options.table import CAUSES, OPTIONS
from voxcli.request import Request
from voxcli.support.arrays import (
    Array,
    dtype_of,
    full,
    is_tensor,
    library,
    on_device_of,
    on_host,
    type_holding,
)
from voxcli.support.machine import require_memory
from voxcli.warning import DataWarning, HasWarnings, Warnings

# What a result's arrays are: NumPy's, or tensors if the points were one.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    ArrayType = TypeVar("ArrayType", default=NDArray[Any], covariant=True)
else:
    from typing import TypeVar

    ArrayType = TypeVar("ArrayType")

FORMAT_VERSION = 6

# In the order they are stored.
ARRAYS = (
    "coords",
    "features",
    "counts",
    "point_to_voxel",
    "voxels",
    "labels",
    "dense",
    "points",
    "point_coords",
)
ROW_ARRAYS = ("coords", "features", "counts", "labels")  # those that a table or a view of it needs

# The options and the causes that every `meta` has. Any other is written only when it is used.
_USUAL_OPTIONS = (
    *("dtype", "order", "fields", "reduce", "max_points", "max_voxels"),
    *("where", "scale", "shuffle", "ignore_label", "mixed_labels"),
)
_USUAL_CAUSES = ("non_finite", "out_of_range", "max_points", "max_voxels", "where")


if TYPE_CHECKING:
    _Counts = Any
else:
    _Counts = collections.namedtuple("_Counts", CAUSES, defaults=[0] * len(CAUSES))


class Dropped(_Counts):
    """Points that reached no voxel, by cause."""

    def plus(self, other: Sequence[int]) -> Dropped:
        return Dropped(*map(operator.add, self, other), *self[len(other) :])


class MeshCounts(NamedTuple):
    vertices: int
    triangles: int
    filled_voxels: int  # inside a solid, where there are no points


class Record(NamedTuple):
    """How a result came about. It is stored as `meta`, so nothing in it may depend on the backend."""

    request: Request
    lattice: Lattice
    fields: tuple[str, ...]
    points: int
    dropped: Dropped
    bounds: Bounds | None = None  # of the cloud, kept only to explain an empty result
    crs: str | None = None  # the coordinate reference system, as WKT or as in "EPSG:26917"
    format_version: int = FORMAT_VERSION  # of the file that it was loaded from
    mesh: MeshCounts | None = None  # if the points are those of a surface: one for each triangle in each cell

    @property
    def kept(self) -> int:
        return self.points - sum(self.dropped)

    @property
    def is_packed(self) -> bool:
        """Whether its file has `packed_points` in place of `voxels` and `features`."""
        return self.request.packed and self.request.makes_padded

    def causes(self) -> dict[str, int]:
        """Dropped points by cause. The rarer causes appear only if they are in use."""
        counts, used = self.dropped._asdict(), (*_USUAL_CAUSES, *self.request.causes)
        return {cause: count for cause, count in counts.items() if count or cause in used}

    def grid_meta(self) -> dict[str, Any]:
        return _grid_meta(self.request, self.lattice)

    def to_meta(self) -> dict[str, Any]:
        return json.loads(self.to_json())

    def to_json(self) -> str:
        """`meta`, as a file stores it."""
        own = {"points": self.points, "dropped": self.causes(), "cloud_bounds": for_json(self.bounds)}
        settings = self.request.derived(_settings_meta)(self.lattice, self.fields)
        crs = {"crs": self.crs} if self.crs else {}
        mesh = {"mesh_counts": self.mesh._asdict()} if self.mesh else {}
        return json.dumps({"format_version": self.format_version, **settings, **own, **crs, **mesh})


def _grid_meta(request: Request, lattice: Lattice) -> dict[str, Any]:
    grid = (lattice.size, request.grid.range, lattice.anchor, lattice.offset, lattice.shape)
    axes = {} if request.coordinates == "cartesian" else {"axes": AXES[request.coordinates]}
    columns = {"columns": True} if request.grid.has_columns else {}
    cube = {"resolution": request.grid.resolution} if request.grid.resolution else {}
    keys = ("voxel_size", "range", "origin", "offset", "shape")
    return for_json(dict(zip(keys, grid, strict=True)) | axes | columns | cube)


def _settings_meta(request: Request) -> Callable[[Lattice, tuple[str, ...]], dict[str, Any]]:
    """Gives the part of `meta` that a dataset's results mostly share."""

    @functools.lru_cache(maxsize=1)
    def meta(lattice: Lattice, fields: tuple[str, ...]) -> dict[str, Any]:
        usual = {name: getattr(request, name, None) for name in _USUAL_OPTIONS}
        usual.update(
            dtype=lattice.dtype, fields=fields, reduce=request.reduction, scale=dict(request.scale or {})
        )
        stated = request.stated("request").items()
        others = {name: value for name, value in stated if OPTIONS[name].meta and name not in usual}
        if request.min_points > 1:
            others["min_points"] = request.min_points
        if not request.makes_padded:
            others.pop("packed", None)
        if not request.dense:
            others.pop("fill", None)
        return for_json({"grid": _grid_meta(request, lattice), **usual, **others})

    return meta


def for_json(value: Any) -> Any:
    """Convert `value` for JSON: tuples become lists, and infinities and NaN strings."""
    if isinstance(value, dict):
        return {key: for_json(one) for key, one in value.items()}
    if isinstance(value, tuple):
        return list(map(for_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def centres(cells: Array, lattice: Lattice, request: Request, as_tensor: Any = None) -> Array:
    """The Cartesian x, y, z of the centres of `cells`.

    If `cells` is a tensor, `as_tensor` must convert numbers to tensors on its device.
    """
    middle = 0.0 if request.rounding == "nearest" else 0.5
    if as_tensor is None:
        places = lattice.position(cells + middle)
    else:
        places = cells * as_tensor(lattice.size) + as_tensor(lattice.position([middle] * 3).tolist())
    if request.coordinates == "cartesian":
        return places
    xp, (radius, angle, z) = library(places), places.T
    return xp.stack([radius * xp.cos(angle), radius * xp.sin(angle), z], 1)


def explain_empty(record: Record) -> DataWarning:
    """Why a result has no voxel."""
    lost, fix = {cause: count for cause, count in record.dropped._asdict().items() if count}, None
    if not record.points:
        cause = "the cloud has no points"
    elif lost.keys() == {"where"}:
        cause = f"no point passes --where {record.request.where}"
    elif "min_points" in lost:
        cause, fix = f"no voxel has {record.request.min_points} points", "lower --min-points"
    elif not lost.keys() & {"non_finite", "out_of_range"}:
        cause = f"every point is {' or '.join(CAUSES[one] for one in lost)}"
    else:
        # The bounds are those of the points that the filters have left.
        filters = [
            f"{lost[one]:,} {CAUSES[one]}" for one in lost if one not in ("non_finite", "out_of_range")
        ]
        cause = f"points are dropped first ({', '.join(filters)}), and of the rest " * bool(filters)
        if record.bounds is None:
            cause += "no point has finite coordinates"
        else:
            spans = format_numbers(round(value, 3) for corner in record.bounds for value in corner)
            box, extent = format_numbers(record.lattice.box()), "they span" if filters else "the cloud spans"
            cause += f"no point is inside the range {box}, and {extent} {spans}"
            fix = "change the filters or --range" if filters else "change --range, or leave it out"
    return DataWarning("empty", f"the result is empty: {cause}", fix)


@dataclass(frozen=True, eq=False, repr=False)
class Voxels(HasWarnings, Generic[ArrayType]):
    """One row per occupied voxel: M rows of C features, from N input points.

    Arrays that were not asked for are None. If the points were a tensor, the arrays are tensors on its
    device. A result file holds the same arrays under the same names.

    Attributes:
        coords: int32 `[M, 3]`: each voxel's cell, as z, y, x unless `order` says otherwise.
        features: float32 or float64 `[M, C]`: each voxel's reduced fields, named in `meta["fields"]`.
        counts: int32 `[M]`: how many points went into each voxel.
        point_to_voxel: With `point_map`, int32 `[N]`: each point's row, or -1 if it was dropped for any
            reason. It is in the input's order, even after a shuffle.
        voxels: With `max_points` T, `[M, T, C]`: each voxel's points, padded with zeros. It is left out with
            `padded=False`, and if the features are statistics, as with `reduce="median"`.
        labels: With labels, integers `[M]`: each voxel's most frequent label, or in a tie the smallest.
        dense: With `dense`, `[C, Z, Y, X]`: the features on the whole grid, with 0 or `fill` in empty cells.
        points: With `model_input`, for a model that takes them, `[K, C]`: the points that its
            preprocessing leaves.
        point_coords: int32 `[K, 3]`: the cells of those points, which are -1 outside the grid.
        warnings: A line for each warning about the options and the points.
    """

    coords: ArrayType
    features: ArrayType
    counts: ArrayType
    record: Record
    # `| Any`, so that a program that did ask for an array need not check for None.
    point_to_voxel: ArrayType | Any = None
    voxels: ArrayType | Any = None
    labels: ArrayType | Any = None
    dense: ArrayType | Any = None
    notices: Warnings = ()
    points: ArrayType | Any = None
    point_coords: ArrayType | Any = None

    def __len__(self) -> int:
        return len(self.coords)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        reduction = self.record.request.reduction or "statistics"
        return f"<Voxels: {len(self):,} rows of {', '.join(self.record.fields)} ({reduction})>"

    @property
    def meta(self) -> dict[str, Any]:
        """The grid, column order, field names, reduction, caps and point counts, as the file stores them."""
        return self.record.to_meta()

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The grid's numbers of cells, in the order of `coords`, as spconv needs them."""
        return tuple(self.record.lattice.shape["xyz".index(axis)] for axis in self.record.request.order)

    def arrays(self) -> dict[str, Array]:
        """The arrays that are present, by name."""
        return {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}

    def cells(self) -> NDArray[np.int32]:
        """`coords` as a NumPy array with columns x, y, z, whatever the stored order."""
        coords = on_host(self.coords)
        return coords if self.record.request.order == "xyz" else coords[:, ::-1]

    def centers(self) -> ArrayType:
        """The x, y, z of each voxel's centre: float64, or of the features' type for tensors."""
        coords, features = self.arrays()["coords"], self.arrays()["features"]
        cells = coords[:, [self.record.request.order.index(axis) for axis in "xyz"]]
        if not is_tensor(cells):
            return centres(cells, self.record.lattice, self.record.request)
        return centres(cells, self.record.lattice, self.record.request, features.new_tensor)

    def to_points(self, values: Array, fill: float = 0) -> Array:
        """Give each input point its voxel's row. This needs `point_map=True`.

        Args:
            values: An array or a tensor with a row for each voxel, such as a model's predictions.
            fill: What a point gets that reached no voxel.
        """
        return rows_for_points(values, self.point_to_voxel, len(self), fill)

    def to_mask(self) -> ArrayType:
        """A bool `[Z, Y, X]` array over the whole grid, which is true at the voxels."""
        coords, shape = self.arrays()["coords"], self.record.lattice.shape[::-1]
        require_memory(
            math.prod(shape), f"a mask of {' x '.join(map(str, shape))} cells", "use larger voxels"
        )
        mask = full(coords, shape, False, bool)
        mask[tuple(coords[:, self.record.request.order.index(axis)] for axis in "zyx")] = True
        return mask

    def colours(self) -> NDArray[np.uint8] | None:
        """Each voxel's red, green and blue, if its features have them."""
        from voxcli.support.colours import true_colours

        features, counts = on_host(self.features), on_host(self.counts)
        return true_colours(self.record.fields, features, counts, self.record.request.reduce)

    def to_open3d(self) -> Any:
        """An Open3D `VoxelGrid` of the same cells, which must be cubes, in the features' colours if any."""
        from voxcli.support.open3d import import_open3d

        request, lattice = self.record.request, self.record.lattice
        if request.coordinates != "cartesian" or len(set(lattice.size)) > 1:
            raise UsageError(
                f"Open3D's voxels are cubes, and these are {request.coordinates} cells of "
                f"{format_numbers(lattice.size)}; voxelize with one size, in Cartesian coordinates"
            )
        open3d, size = import_open3d("to_open3d"), lattice.size[0]
        cloud = open3d.geometry.PointCloud(
            open3d.utility.Vector3dVector(centres(self.cells(), lattice, request))
        )
        if (colours := self.colours()) is not None:
            cloud.colors = open3d.utility.Vector3dVector(colours / 255)
        low, high = centres(np.array([(0, 0, 0), lattice.shape]), lattice, request) - size / 2
        return open3d.geometry.VoxelGrid.create_from_point_cloud_within_bounds(cloud, size, low, high)


def rows_for_points(values: Array, point_map: Array, voxels: int, fill: float) -> Array:
    """`to_points` of a result or a batch that has so many voxels."""
    if point_map is None:
        raise UsageError("this result has no point map; voxelize with point_map=True (--point-map)")
    values = values if is_tensor(values) else np.asarray(values)
    if tuple(values.shape[:1]) != (voxels,):
        raise UsageError(f"the values have shape {list(values.shape)}; give one row per voxel, {voxels}")
    # A dropped point's row is -1, which picks the extra row at the end.
    dtype = type_holding(dtype_of(values), fill) if str(values.dtype) != "torch.bfloat16" else None
    filler = full(values, (1, *values.shape[1:]), fill, dtype)
    return library(values).concatenate([values, filler])[on_device_of(values, point_map)]


@dataclass(frozen=True, eq=False)
class Downsampled(HasWarnings):
    """One point per voxel, in rows that ascend by the voxel's (z, y, x).

    Attributes:
        cloud: The points, with all their fields.
        counts: The number of input points in each voxel.
        source_rows: Each point's input row, if `keep` gives input points.
        point_to_voxel: With `point_map`, each input point's row, or -1.
        rules: By a field's name, the rule that combined its values.
        warnings: A line for each warning.
    """

    cloud: Cloud
    counts: NDArray[np.int32]
    source_rows: NDArray[np.int32] | Any
    point_to_voxel: NDArray[np.int32] | Any
    voxel_size: tuple[float, ...]
    rules: dict[str, str]
    notices: Warnings
