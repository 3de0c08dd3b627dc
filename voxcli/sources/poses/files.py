"""Reading poses from a file or an array."""

from __future__ import annotations

import array
import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, install_hint
from voxcli.io.lines import to_float
from voxcli.io.reading import Reading, read_chunks
from voxcli.io.text.table import open_table
from voxcli.sources.poses.forms import FORMS, NAMES, form_of_text
from voxcli.sources.poses.names import Form, TimeColumn, form_of_names
from voxcli.sources.poses.trajectory import Trajectory
from voxcli.sources.times import MAX_FRAME_NUMBER, SECOND, billionths, in_nanoseconds
from voxcli.support.motion import Matrix, from_angles, from_quaternion, from_rotation_vector
from voxcli.support.npy_files import mapped_array
from voxcli.support.words import counted
from voxcli.warning import DataWarning

MAX_POSES = 5_000_000
_ARROW = (".feather", ".parquet")
_CLOUDS = (".pcd", ".ply")  # LIO-SAM saves its key poses as a cloud

Row = tuple[int, list[str]]  # its line or row number, and its cells


def read_poses(source: Any) -> Trajectory:
    if not isinstance(source, str):
        return _of_array("the poses", source)
    suffix = os.path.splitext(source)[1].lower()
    if suffix == ".npy":
        return _of_array(source, mapped_array(source))
    if suffix in (*_ARROW, *_CLOUDS):
        columns = arrow_columns(source) if suffix in _ARROW else _cloud_columns(source)
        try:
            poses = _of_columns(source, columns, is_a_cloud=suffix in _CLOUDS)
        except DataError as error:
            raise DataError(f"{source}: {error}") from error
    else:
        with open_table(source, "a file of poses") as table:
            if not table.sample:
                raise DataError(f"holds no pose; {FORMS}")
            rows, sample, titles = table.rows(), table.sample, table.titles
            if len(sample) > 1 and sample[0] == list(map(str, range(len(sample[0])))):  # pandas' own header
                rows, sample = _without_row_numbers(rows, len(sample[1]) - len(sample[0])), sample[1:]
                sample = [cells[-len(table.sample[0]) :] for cells in sample]
            poses = _of_rows(source, form_of_text(titles, sample), rows)
    return dataclasses.replace(poses, body=poses.body or _body_by_name(source))


def _without_row_numbers(rows: Iterator[Row], columns: int) -> Iterator[Row]:
    next(rows)
    return ((line, cells[columns:]) for line, cells in rows)


def _body_by_name(path: str) -> str | None:
    """For the files of MulRan, GLIM and KITTI-360 that hold another frame's poses than the lidar's."""
    *folders, name = os.path.abspath(path).split(os.sep)
    if name == "poses.txt" and "data_poses" in folders[-2:]:
        return "an IMU"
    return {"global_pose.csv": "the vehicle", "traj_imu.txt": "an IMU", "odom_imu.txt": "an IMU"}.get(name)


def _of_array(source: str, given: Any) -> Trajectory:
    stored = np.asarray(given)
    if stored.dtype.kind not in "fiu" or stored.shape[1:] not in ((4, 4), (3, 4), (12,), (16,)):
        raise DataError(f"{source}: has shape {list(stored.shape)} of {stored.dtype}; give [N, 4, 4] numbers")
    try:
        return Trajectory(
            source, _checked(stored.reshape(len(stored), math.prod(stored.shape[1:])).astype(float))
        )
    except DataError as error:
        raise DataError(f"{source}: {error}") from error


def arrow_columns(path: str) -> dict[str, list[Any]]:
    """A Feather or Parquet table. A column of Arrow's timestamps becomes `timestamp_ns`."""
    try:
        import pyarrow
        from pyarrow import feather, parquet

        table = (feather if path.lower().endswith(".feather") else parquet).read_table(path)
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pyarrow.types.is_timestamp(column.type):
                name, column = (
                    "timestamp_ns",
                    column.cast(pyarrow.timestamp("ns", column.type.tz)).cast("int64"),
                )
            columns[name] = column.to_pylist()
        return columns
    except ImportError as error:
        raise DataError(f"{path}: needs pyarrow; {install_hint('arrow')}") from error
    except (OSError, ValueError, TypeError) as error:
        raise DataError(f"{path}: cannot be read ({error}); check the file") from error


def _cloud_columns(path: str) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for cloud in read_chunks(path, Reading(), None):
        for name, values in cloud.fields.items():
            columns.setdefault(name, []).extend(values.tolist())
    return columns


def _of_columns(source: str, columns: dict[str, list[Any]], is_a_cloud: bool) -> Trajectory:
    def rows() -> Iterator[list[str]]:
        return (list(map(str, row)) for row in zip(*columns.values(), strict=True))

    if (form := form_of_names(list(columns), list(itertools.islice(rows(), 1000)))) is None:
        fix = "give LIO-SAM's transformations.pcd" if is_a_cloud else NAMES
        raise DataError(f"has no position and rotation among its columns ({', '.join(columns)[:200]}); {fix}")
    if is_a_cloud:  # PCL's angles are radians
        form = form._replace(angle_units=form.angle_units or [1.0] * 3)
    return _of_rows(source, form, enumerate(rows(), 1))


def _of_rows(source: str, form: Form, rows: Iterable[Row]) -> Trajectory:
    values, times, frames = array.array("d"), list[int](), list[int]()
    for count, (line, cells) in enumerate(rows):
        try:
            if len(cells) != (form.width or len(cells)):
                raise IndexError
            values.extend([to_float(cells[place]) for place in form.pose])
            if form.time is not None:
                times.append(_time_in(cells, form.time))
            if form.number is not None:
                frames.append(billionths(cells[form.number]))
        except IndexError:
            raise DataError(
                f"line {line:,} is not a pose: it has {counted(len(cells), 'value')}; correct or remove it"
            ) from None
        except ValueError as error:
            raise DataError(f"line {line:,} is not a pose: {error!s:.200}; correct or remove it") from None
        if count == MAX_POSES:
            raise DataError(f"has over {MAX_POSES:,} poses; keep those that are near the scans in time")
    numbers = np.frombuffer(values).reshape(-1, len(form.pose))
    form = _with_units(form, numbers, times)
    warnings = tuple(warning.about(source) for warning in form.warnings)
    poses = Trajectory(source, _checked(_matrices(numbers, form)), body=form.body, warnings=warnings)
    return _with_keys(poses, form, times, frames)


def _time_in(cells: Sequence[str], column: TimeColumn) -> int:
    if column.fraction is None:
        return billionths(cells[column.place])
    place, unit = column.fraction
    return billionths(cells[column.place]) + billionths(cells[place]) * unit // SECOND


def _with_units(form: Form, numbers: NDArray[np.float64], times: Sequence[int]) -> Form:
    """Refuses angles with no unit, and corrects a unit that the times plainly do not have."""
    if form.rotation == "angles" and form.angle_units is None and numbers[:, 3:].any():
        raise DataError("its angles have no unit; say which in the header, as in yaw_deg or yaw_rad")
    are_seconds_since_1970 = all(10**18 < time < 4 * 10**18 for time in times) and any(
        time % SECOND for time in times
    )
    if form.time is not None and form.time.unit not in (None, SECOND) and are_seconds_since_1970:
        guess = DataWarning(
            "time-unit", "its times are taken as seconds since 1970, though its header names a smaller unit"
        )
        form = form._replace(time=form.time._replace(unit=SECOND), warnings=(*form.warnings, guess))
    return form


def _matrices(numbers: NDArray[np.float64], form: Form) -> NDArray[np.float64]:
    if form.rotation == "matrix":
        if len(form.pose) == 4 and len(numbers) % 4:
            raise DataError(f"has {len(numbers)} lines of 4 numbers, which are not 4 x 4 matrices; {FORMS}")
        return numbers.reshape(-1, 16) if len(form.pose) == 4 else numbers

    def matrix(row: list[float]) -> Matrix:
        if not all(map(math.isfinite, row)):
            return (math.nan,) * 12
        if form.rotation == "angles":
            return from_angles(np.multiply(row[3:], form.angle_units or 1).tolist(), row[:3])
        return (from_quaternion if form.rotation == "quaternion" else from_rotation_vector)(row[3:], row[:3])

    return np.fromiter((matrix(row.tolist()) for row in numbers), np.dtype((np.float64, 12)), len(numbers))


def _checked(matrices: NDArray[np.float64]) -> NDArray[np.float64]:
    """The first three rows of each matrix, once all are known to be rigid transforms."""
    if not len(matrices):
        raise DataError(f"holds no pose; {FORMS}")

    def require(good: Any, fault: str) -> None:
        if not good.all():
            raise DataError(f"pose {good.argmin() + 1} {fault}")

    require(
        np.isfinite(matrices[:, :12]).all(1), "is not finite, or its quaternion is not 1 long; correct it"
    )
    if matrices.shape[1] == 16:
        ends_well = (np.abs(matrices[:, 12:] - (0, 0, 0, 1)) <= 1e-6).all(1)
        require(ends_well, "does not end in 0 0 0 1; give each matrix row by row")
    x, y, z = (matrices[:, start : start + 3] for start in (0, 4, 8))
    with np.errstate(all="ignore"):
        rigid = np.einsum("ij,ij->i", np.cross(x, y), z) > 0
        for one, other in ((x, x), (y, y), (z, z), (x, y), (x, z), (y, z)):
            rigid &= np.abs(np.einsum("ij,ij->i", one, other) - (one is other)) <= 0.01
    require(rigid, "is not a rigid motion; give each matrix row by row")
    return matrices[:, :12]


def _with_keys(poses: Trajectory, form: Form, times: list[int], frames: list[int]) -> Trajectory:
    """In the order of its times, or else of its frame numbers. Both are given in billionths."""
    keys = times or frames
    if any(later < earlier for earlier, later in itertools.pairwise(keys)):
        order = sorted(range(len(keys)), key=keys.__getitem__)
        poses = dataclasses.replace(poses, matrices=poses.matrices[order])
        times, frames = ([column[row] for row in order] if column else [] for column in (times, frames))
    if form.time is None:
        if frames and _whole_numbers(frames) is None:
            raise DataError(
                "its frame numbers are not whole numbers; if they are times, name that column time"
            )
        return dataclasses.replace(poses, numbers=_whole_numbers(frames))
    poses = dataclasses.replace(
        poses,
        times=in_nanoseconds(times, form.time.unit),
        numbers=_whole_numbers(frames),
        has_time_unit=form.time.unit is not None,
        from_first_scan=form.from_first_scan,
    )
    if frames or poses.has_time_unit:
        return poses
    return dataclasses.replace(poses, numbers=_whole_numbers(times), numbers_are=form.time.counts_frames)


def _whole_numbers(keys: Sequence[int]) -> list[int] | None:
    """From billionths, if all could be frame numbers."""
    if keys and all(0 <= key <= MAX_FRAME_NUMBER * SECOND and not key % SECOND for key in keys):
        return [key // SECOND for key in keys]
    return None
