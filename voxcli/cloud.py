"""A point cloud: named columns of equal length, and what the file said about them."""

from __future__ import annotations

import dataclasses
import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.errors import DataError
from voxcli.grid import Bounds, finite_bounds
from voxcli.support.arrays import (
    Array,
    cast,
    dtype_of,
    is_tensor,
    library,
    on_device_of,
    on_host,
    take,
    widened,
)
from voxcli.warning import HasWarnings, Warnings

XYZ = ("x", "y", "z")

# Rows converted at a time, so that filling a table column by column stays within the cache.
_BLOCK_ROWS = 16_384


@functools.lru_cache(maxsize=64)
def default_names(count: int) -> tuple[str, ...]:
    """Names for the columns of a table that has none. With six, the fourth may be colour or intensity."""
    known = (*XYZ, "intensity") if count in (4, 5) else XYZ
    return (*known, *(f"column{number}" for number in range(len(known) + 1, count + 1)))


@functools.lru_cache(maxsize=64)
def _exceeds_float32(dtype: np.dtype[Any]) -> bool:
    return not np.can_cast(dtype, np.float32)


class Columns(Mapping[str, NDArray[Any]]):
    """The columns of one 2-D array, which the kernels can then read with no copy."""

    def __init__(self, array: NDArray[Any], names: Sequence[str]) -> None:
        self.array = array
        self.names = tuple(names)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.array[:, self._places[name]]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Stored(NamedTuple):
    """A field as the file stores it. With a scale, it stands for `values * scale + offset` in float64."""

    values: NDArray[Any]
    scale: float | None = None
    offset: float = 0


class Packed(Mapping[str, NDArray[Any]]):
    """A file's own records, unpacked a field at a time: all of them unpacked would take twice the memory.

    Their coordinates unpack to float64.
    """

    records: NDArray[Any]

    @abstractmethod
    def with_records(self, records: NDArray[Any]) -> Packed:
        """The fields of other records that have the same layout."""

    @abstractmethod
    def bounds(self) -> Bounds | None: ...

    def stored(self, axis: str) -> Stored:
        return Stored(self[axis])


class Crs(NamedTuple):
    """A coordinate reference system, as far as the file spells it out."""

    name: str
    unit: str | None  # of x and y


class WktCrs(Crs):
    """A `Crs` with its definition in well-known text."""

    wkt: str


# What a text file's header can say.
DEGREES = Crs("longitude and latitude", "degree")
# All that is known of an E57 file that names no system.
METRES = Crs("E57", "metre")


class Sensors(NamedTuple):
    """Where the points were measured from, in the cloud's own frame."""

    positions: NDArray[np.float64]  # [K, 3]
    which: NDArray[Any] | None = None  # each point's row of `positions`; None if there is one

    def for_all(self) -> Sensors:
        """The sensors of a cloud whose points were merged: the single sensor, or else an unknown one."""
        return self if self.which is None else UNKNOWN_SENSOR

    @property
    def is_origin(self) -> bool:
        """Whether they are what a reader takes for granted where a file names no sensor."""
        return not (isinstance(self.for_all(), UnknownSensors) or self.positions.any())

    def for_both(self, other: Sensors) -> Sensors:
        """`for_all` of two clouds together."""
        same = other.which is None and np.array_equal(self.positions, other.positions)
        return self.for_all() if same and type(self) is type(other) else UNKNOWN_SENSOR


class UnknownSensors(Sensors):
    """Of a survey or a merged map. Ranges count from the `positions`, but no beam may start there."""


ORIGIN, UNKNOWN_SENSOR = Sensors(np.zeros((1, 3))), UnknownSensors(np.zeros((1, 3)))


class Faces(NamedTuple):
    """What makes a cloud's points the vertices of a mesh."""

    triangles: NDArray[np.int32]  # [T, 3]: rows of the cloud
    # With a value for each triangle. The cloud has these fields too, with the values of some adjacent one.
    fields: Mapping[str, NDArray[Any]] = {}
    # Of a field that only some joined meshes have on their faces: where the vertices' values count.
    lacking: Mapping[str, NDArray[np.bool_]] = {}

    @classmethod
    def of(cls, cloud: Cloud) -> Faces:
        """Beside a mesh, a plain cloud's points are triangles with no extent."""
        return cloud.faces or cls(np.arange(len(cloud), dtype=np.int32).repeat(3).reshape(-1, 3))


@dataclass(frozen=True, eq=False, repr=False)
class Cloud(HasWarnings):
    """Points with named fields. `cloud["intensity"]` is a 1-D array of the type that the file stores.

    `len(cloud)` is the number of points. A program gives only `fields`, and such a cloud has no header and no
    reference system. The other members are what a reader found out about the file.

    Attributes:
        names: The fields' names.
        warnings: A line for each warning about the file.

    Args:
        fields: By name, 1-D arrays of equal length, which include x, y and z. Lists become arrays, and arrays
            are not copied. Any others raise `DataError`.
    """

    fields: Mapping[str, NDArray[Any]]
    source: str = "the cloud"  # how messages name it
    format: str = "array"
    default_features: tuple[str, ...] | None = None  # None: x, y, z, then every other field
    notices: Warnings = ()
    crs: Crs | None = None
    header: Any = None  # what a writer of the same format carries over, such as a LAS file's scales
    sensors: Sensors = ORIGIN
    printed: bool = False  # float32 coordinates were rounded from the decimals of a text
    times_from: float = 0  # the seconds after its scan's time from which the points' own times count
    is_moved: bool = False  # a pose or a matrix has made the coordinates, which are no longer the file's
    faces: Faces | None = None  # only for a job that takes them. Any part of the cloud has none

    def __post_init__(self) -> None:
        points, which = self._check_fields(), self.sensors.which
        if which is not None:
            self._check_sensor_count(which, points)

    def _check_fields(self) -> int:
        """Returns the number of points. It reads no values, because a cloud is made for every chunk."""
        fields = self.fields
        if type(fields) is not dict:  # `isinstance` is slow for abstract classes
            if isinstance(fields, Columns):
                shape = fields.array.shape
                if len(shape) != 2 or shape[1] < len(fields.names):
                    raise DataError(
                        f"{self.source}: a table of shape {list(shape)} cannot hold the fields "
                        f"{', '.join(fields.names)}; give one column for each"
                    )
                return shape[0]
            if isinstance(fields, Packed):
                return len(fields.records)
        try:
            shapes = {values.shape for _, values in fields.items()}
        except AttributeError:
            fields = {name: self._as_array(name, values) for name, values in fields.items()}
            object.__setattr__(self, "fields", fields)
            shapes = {values.shape for values in fields.values()}
        shape = shapes.pop() if shapes else (0,)
        if shapes or len(shape) != 1:
            raise self._shape_error()
        return shape[0]

    def _as_array(self, name: str, values: Any) -> NDArray[Any]:
        try:
            return values if hasattr(values, "shape") else np.asarray(values)
        except ValueError:
            raise DataError(
                f"{self.source}: the field {name!r} has rows of different lengths; give one value per point"
            ) from None

    def _shape_error(self) -> DataError:
        shapes = {name: list(values.shape) for name, values in self.fields.items()}
        for name, shape in shapes.items():
            if len(shape) != 1:
                return DataError(
                    f"{self.source}: the field {name!r} has shape {shape}; give a 1-D array for each field"
                )
        first = "x" if "x" in shapes else next(iter(shapes))
        name = next(name for name, shape in shapes.items() if shape != shapes[first])
        return DataError(
            f"{self.source}: the field {name!r} has {shapes[name][0]:,} values but {first!r} has "
            f"{shapes[first][0]:,}; give one value per point"
        )

    def _check_sensor_count(self, which: NDArray[Any], points: int) -> None:
        if (shape := np.shape(which)) != (points,):
            raise DataError(
                f"{self.source}: sensors.which has shape {list(shape)} for {points:,} points; "
                "give one sensor per point"
            )

    def check(self) -> None:
        """Raises `DataError` unless the fields and sensors agree. Call it on a cloud that a user passes in.

        The constructor's check is not enough: the user may have changed the dict since, and unpickling does
        not call the constructor.
        """
        points, (positions, which) = self._check_fields(), self.sensors
        if which is not None:
            self._check_sensor_count(which, points)
            if points and not 0 <= which.min() <= which.max() < len(positions):
                raise DataError(
                    f"{self.source}: sensors.which names a sensor that is not there; "
                    f"keep it from 0 to {len(positions) - 1}"
                )

    def _axis(self, axis: str) -> NDArray[Any]:
        """A coordinate, under exactly this name."""
        try:
            return self.fields[axis]
        except KeyError:
            raise DataError(
                f"{self.source}: no field named {axis!r}; give x, y and z, in lower case"
            ) from None

    @property
    def names(self) -> tuple[str, ...]:
        fields = self.fields
        return fields.names if type(fields) is Columns else tuple(fields)

    def __len__(self) -> int:
        fields = self.fields
        if isinstance(fields, Columns):
            return len(fields.array)
        return len(fields.records if isinstance(fields, Packed) else self._axis("x"))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.fields[self.resolve(name)]

    def __array__(self, *arguments: Any, **options: Any) -> NDArray[Any]:
        raise TypeError("a cloud's fields differ in type; stack those you need, as in cloud['x']")

    def __repr__(self) -> str:
        return f"<Cloud of {len(self):,} points: {', '.join(self.names)}>"

    def resolve(self, name: str) -> str:
        """The cloud's own name for a field, given in any letter case or in another tool's spelling."""
        if name in self.fields:
            return name
        names = self.names
        for own in names:
            if own.casefold() == name.casefold():
                return own
        from voxcli.support.meanings import meaning

        if len(alike := [own for own in names if meaning(own) == meaning(name)]) == 1:
            return alike[0]
        raise DataError(f"{self.source}: no field named {name!r}; choose from {', '.join(names)}")

    def feature_names(self, asked: Sequence[str] | None) -> tuple[str, ...]:
        if asked is not None:
            return self.names if asked == self.names else tuple(map(self.resolve, asked))
        names = self.default_features or self.names
        return names if names[:3] == XYZ else (*XYZ, *(name for name in names if name not in XYZ))

    @property
    def precise(self) -> bool:
        """Whether the coordinates are stored more precisely than float32 can hold."""
        if isinstance(self.fields, Columns):
            return _exceeds_float32(dtype_of(self.fields.array))
        if isinstance(self.fields, Packed):
            return True
        return any(_exceeds_float32(dtype_of(self._axis(axis))) for axis in XYZ)

    def bounds(self) -> Bounds | None:
        if isinstance(self.fields, Packed):
            return self.fields.bounds()
        return finite_bounds(*map(self._axis, XYZ))

    def stored(self, axis: str) -> Stored:
        return self.fields.stored(axis) if isinstance(self.fields, Packed) else Stored(self._axis(axis))

    def table(self, names: Sequence[str], dtype: DTypeLike) -> Array:
        """The named fields as an `[N, len(names)]` array; a view of the cloud where that is possible."""
        fields = self.fields
        if isinstance(fields, Columns) and fields.names[: len(names)] == tuple(names):
            return cast(fields.array[:, : len(names)], dtype)
        names = [self.resolve(name) for name in names]
        if not isinstance(fields, Packed) and self.names and is_tensor(first := fields[self.names[0]]):
            columns = [cast(fields[name], dtype) for name in names or XYZ]
            return library(first).stack(columns, 1)[:, : len(names)]
        table = np.empty((len(self), len(names)), dtype)
        if not names:
            return table
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(table), _BLOCK_ROWS):
                block = self.part(start, start + _BLOCK_ROWS).fields
                for position, name in enumerate(names):
                    table[start : start + _BLOCK_ROWS, position] = block[name]
        return table

    def labels(self, labels: Any) -> Array:
        """One integer per point, from a field's name or an array."""
        values = self[labels] if isinstance(labels, str) else labels
        values = widened(values) if is_tensor(values) else np.asarray(values)
        if tuple(values.shape) not in ((len(self),), (len(self), 1)):
            count = math.prod(values.shape)
            raise DataError(
                f"{self.source}: {len(self):,} points but {count:,} labels; give one label per point"
            )
        values, dtype = values.reshape(-1), dtype_of(values)
        whole = (
            cast(values, dtype.newbyteorder("=") if dtype.kind in "iu" else np.int64)
            if dtype.kind in "iufb"
            else None
        )
        # .bin and text files keep labels as floats.
        if whole is None or (
            dtype.kind == "f"
            and not ((cast(whole, dtype) == values) & (abs(cast(values, np.float32)) < 2.0**63)).all()
        ):
            raise DataError(
                f"{self.source}: the labels are not whole numbers; choose a field or file of class ids"
            )
        return on_device_of(self.part(0, 0)["x"], whole)

    def part(self, start: int, stop: int) -> Cloud:
        """A view of the points from `start` up to `stop`."""
        return self._choose(lambda values: values[start:stop])

    def parts(self, rows: int) -> Iterator[Cloud]:
        """Views of at most `rows` points each. An empty cloud gives one, to show its fields."""
        return (self.part(start, start + rows) for start in range(0, len(self) or 1, rows))

    def take(self, rows: NDArray[np.integer[Any]]) -> Cloud:
        """The points at `rows`, in that order."""
        return self._choose(lambda values: take(values, rows))

    def every(self, step: int) -> Cloud:
        """A copy of every `step`-th point."""
        return self.take(np.arange(0, len(self), step))

    def _choose(self, choose: Callable[[NDArray[Any]], NDArray[Any]]) -> Cloud:
        fields, (positions, which) = self.fields, self.sensors
        if isinstance(fields, Columns):
            fields = Columns(choose(fields.array), fields.names)
        elif isinstance(fields, Packed):
            fields = fields.with_records(choose(fields.records))
        else:
            fields = {name: choose(values) for name, values in fields.items()}
        sensors = self.sensors if which is None else Sensors(positions, choose(which))
        return dataclasses.replace(self, fields=fields, sensors=sensors, faces=None)

    def with_fields(self, changed: Mapping[str, Array]) -> Cloud:
        """The same points with some fields replaced or added, and the same header and reference system.

        Args:
            changed: By name, a value for each point. A name replaces the field that has it in any letter
                case. This cloud is not changed.
        """
        own = {name.casefold(): name for name in self.names}
        fields = dict(self.fields)
        for name, values in changed.items():
            values = on_host(values) if is_tensor(values) and not is_tensor(fields["x"]) else values
            fields[name if name in fields else own.get(name.casefold(), name)] = values
        return dataclasses.replace(self, fields=fields)


def with_records(cloud: Cloud, records: NDArray[Any]) -> Cloud:
    """Other points, which are packed as those of `cloud` are."""
    assert isinstance(cloud.fields, Packed)
    return dataclasses.replace(cloud, fields=cloud.fields.with_records(records))


def concatenate(clouds: Sequence[Cloud]) -> Cloud:
    """Joins clouds that have the same fields. The source, header and the like are the first one's."""
    first = clouds[0]
    if len(clouds) == 1:
        return first
    parts: list[Any] = [cloud.fields for cloud in clouds]
    fields: Mapping[str, NDArray[Any]]
    if all(isinstance(part, Columns) and part.names == first.names for part in parts):
        fields = Columns(np.concatenate([part.array for part in parts]), first.names)
    elif all(isinstance(cloud.fields, Packed) and cloud.header is first.header for cloud in clouds):
        dtype = parts[0].records.dtype  # NumPy would copy records a field at a time
        records = np.concatenate([part.records.view(f"V{dtype.itemsize}") for part in parts])
        fields = parts[0].with_records(records.view(dtype))
    else:
        fields = {name: np.concatenate([cloud[name] for cloud in clouds]) for name in first.names}
    notices = tuple(dict.fromkeys(warning for cloud in clouds for warning in cloud.notices))
    faces = _all_faces(clouds) if any(cloud.faces for cloud in clouds) else None
    return dataclasses.replace(
        first, fields=fields, notices=notices, sensors=_all_sensors(clouds), faces=faces
    )


def _all_faces(clouds: Sequence[Cloud]) -> Faces:
    each = [Faces.of(cloud) for cloud in clouds]
    starts, fields, lacking = np.cumsum([0, *map(len, clouds[:-1])]).tolist(), {}, {}
    for name, dtype in {name: own.dtype for faces in each for name, own in faces.fields.items()}.items():
        fields[name] = np.concatenate(
            [one.fields.get(name, np.zeros(len(one.triangles), dtype)) for one in each]
        )
        masks = [one.lacking.get(name, np.full(len(one.triangles), name not in one.fields)) for one in each]
        if (mask := np.concatenate(masks)).any():
            lacking[name] = mask
    triangles = np.concatenate([faces.triangles + start for faces, start in zip(each, starts, strict=True)])
    return Faces(triangles, fields, lacking)


def _all_sensors(clouds: Sequence[Cloud]) -> Sensors:
    first = clouds[0].sensors
    if any(isinstance(cloud.sensors, UnknownSensors) for cloud in clouds):
        return UNKNOWN_SENSOR
    if all(one.sensors.which is None and (one.sensors.positions == first.positions).all() for one in clouds):
        return first
    positions = np.concatenate([cloud.sensors.positions for cloud in clouds])
    small, start, parts = np.min_scalar_type(len(positions)), 0, []
    for cloud in clouds:
        own, which = cloud.sensors
        parts.append(np.full(len(cloud), start, small) if which is None else which.astype(small) + start)
        start += len(own)
    return Sensors(positions, np.concatenate(parts))


_OPEN3D_NAMES = {"positions": XYZ, "colors": ("red", "green", "blue"), "normals": ("nx", "ny", "nz")}


def _open3d_arrays(points: Any) -> dict[str, NDArray[Any]]:
    """Of a point cloud of its legacy or its tensor API."""
    if hasattr(points, "point"):
        return {name: tensor.cpu().numpy() for name, tensor in sorted(points.point.items())}
    arrays = {name: np.asarray(getattr(points, name, ())) for name in ("colors", "normals")}
    return {**arrays, "positions": np.asarray(points.points)}


def open3d_fields(arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """From the arrays that Open3D has for some points, by its names for them."""
    positions = arrays.pop("positions", np.empty((0, 3)))
    fields = {axis: positions[:, place] for place, axis in enumerate(XYZ)}
    for name, array in arrays.items():
        if len(array) == len(positions) > 0:
            columns = array.reshape(len(array), -1).T
            numbered = [f"{name}_{number}" for number in range(len(columns))] if len(columns) > 1 else [name]
            fields.update(zip(_OPEN3D_NAMES.get(name, numbered), columns, strict=False))
    return fields


def _named_columns(table: Any) -> Cloud | None:
    """A cloud of the numeric columns of a DataFrame or an Arrow table; None if it lacks x, y or z."""
    names = list(getattr(table, "column_names", None) or table.columns)
    own = {str(name).lower() if str(name).lower() in XYZ else str(name): name for name in names}
    if not own.keys() >= set(XYZ):
        return None
    if len(own) < len(names):
        raise DataError(
            f"the points have two columns of one name among {', '.join(map(str, names))}; rename one"
        )
    columns = {name: np.asarray(table[stored]) for name, stored in own.items()}
    fields = {
        name: values.view(np.uint8) if values.dtype == bool else values for name, values in columns.items()
    }
    if text := [name for name in XYZ if fields[name].dtype.kind not in "fiu"]:
        raise DataError(f"the column {text[0]} holds {fields[text[0]].dtype}; convert it to numbers")
    return Cloud({name: values for name, values in fields.items() if values.dtype.kind in "fiu"})


def as_cloud(points: Any, layouts: Sequence[tuple[str, ...]] = ()) -> Cloud:
    """A cloud from whatever the Python API accepts as points.

    A table with no column names takes those of the first of `layouts` that has as many.
    """
    if isinstance(points, Cloud):
        points.check()
        return points
    if type(points) is not np.ndarray and type(points).__module__.startswith("open3d"):
        if hasattr(points, "points") or hasattr(points, "point"):
            return Cloud(open3d_fields(_open3d_arrays(points)))
        points = points.cpu().numpy() if hasattr(points, "numpy") else points
    if hasattr(points, "columns") and (cloud := _named_columns(points)) is not None:
        return cloud
    try:
        array = points if is_tensor(points) else np.asarray(points)
    except ValueError as error:
        raise DataError(f"the points are not a table of numbers ({error}); pass an [N, >=3] array") from None
    if array.ndim == 1 and set(XYZ) <= set(names := dtype_of(array).names or ()):
        return Cloud({name: array[name] for name in names if array.dtype[name].kind in "fiu"})
    if array.ndim != 2 or array.shape[1] < 3 or dtype_of(array).kind not in "fiu":
        raise DataError(
            f"the points have shape {list(array.shape)} and type {array.dtype}; "
            "pass an [N, >=3] array of numbers with x, y, z first, or a cloud from voxcli.read"
        )
    width = array.shape[1]
    fitting = [names for names in layouts if len(names) == width]
    return Cloud(Columns(array, fitting[0] if fitting else default_names(width)))
