"""A short cut that runs the steps of float32 scans in one native pass.

It must give what `step_by_step` gives, which also handles every case that the pass does not. The pass lists
the options that it allows, so a new step or option turns it off until it is added here.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, ScanSteps
from voxcli.cloud import ORIGIN, XYZ, Cloud, Columns, Packed, Sensors, UnknownSensors
from voxcli.options import GROUPS, MAX_POINTS
from voxcli.request import Request
from voxcli.steps import MOTIONS, Chunk, Selection, step
from voxcli.support.arrays import cast, take
from voxcli.support.copies import with_members
from voxcli.support.meanings import directions, rotations
from voxcli.support.motion import IDENTITY
from voxcli.voxels import Dropped

Names = tuple[str, ...]

_FILTERS = (
    "min_range",
    "max_range",
    "drop_box",
    "camera_view",
    "crop",
)  # in the order of the kernel's counts
_NATIVE_STEPS = frozenset((*_FILTERS, *MOTIONS, "time_lag"))
# The options that one scan may set for itself.
_ALLOWED_FOR_A_SCAN = _NATIVE_STEPS | {"image_size", "missed_returns"}
# These come before all the native ones, and `_Scan.of` runs them or hands them to the pass.
_HANDED_OVER = frozenset(("where", "missed_returns", "scale"))  # as a mask, and as factors
_EARLY_STEPS = _HANDED_OVER | {"label_map", "tanh"}
_WORTH_A_PASS = _NATIVE_STEPS | _HANDED_OVER
# The caller shuffles after the pass.
_ALLOWED_FOR_A_REQUEST = _ALLOWED_FOR_A_SCAN | _EARLY_STEPS | {"shuffle"}


class _Scan(NamedTuple):
    """A chunk that is ready for the pass."""

    chunk: Chunk
    request: Request  # with the scan's own options
    passing: NDArray[np.bool_] | None  # the points that `--where` keeps, and that are no missed returns
    missed: int  # the missed returns among those that `--where` keeps
    factors: list[tuple[int, float]]  # of `--scale`, where the pass applies them

    @classmethod
    def of(cls, chunk: Chunk, request: Request) -> _Scan:
        passing, missed, factors = None, 0, {}
        if request.label_map:
            chunk = step("label_map").apply(chunk, request.label_map, request)
        with np.errstate(all="ignore"):
            if request.where:
                passing = step("where").keeps(chunk, request.where, request)
            if request.missed_returns:
                returned = step("missed_returns").keeps(chunk, True, request)
                missed = int(np.count_nonzero(~returned if passing is None else passing & ~returned))
                passing = returned if passing is None else passing & returned
            if request.scale and isinstance(chunk.cloud.fields, Columns) and not request.tanh:
                cloud = chunk.cloud
                factors = {cloud.names.index(cloud.resolve(name)): by for name, by in request.scale.items()}
                sensors = step("scale").scaled_sensors(cloud, request.scale)
                chunk = chunk._replace(cloud=with_members(cloud, sensors=sensors))
            elif request.scale:
                chunk = step("scale").apply(chunk, request.scale, request)
            if request.tanh:
                chunk = step("tanh").apply(chunk, request.tanh, request)
        return cls(chunk, request, passing, missed, list(factors.items()))


def in_one_pass(
    chunks: Sequence[Chunk], request: Request, backend: Backend, dtype: str | None = None, rows: bool = True
) -> Selection | None:
    """What the steps leave of the chunks, or None if they have to run one by one.

    A `dtype` says that the caller needs only the request's features, in that type: moved coordinates may be
    rounded to it, and other fields and the sensors left out. With `rows` false, the result need not say
    which points of the input it holds.
    """
    if (kernels := backend.scan_kernels) is None:
        return None
    if not _allows_options(chunks, request):
        return None
    requests = [request.replace(**chunk.options) if chunk.options else request for chunk in chunks]
    used, first = {name for own in requests for name in own.steps}, chunks[0]
    if used.isdisjoint(_WORTH_A_PASS):  # the pass would only copy the points
        return None
    points = sum(len(chunk.cloud) for chunk in chunks)
    if points > MAX_POINTS:  # the kernel numbers rows in int32
        return None
    if not _allows_names(first.cloud.names):
        return None
    if not all(_allows_scan(*pair, first, requests[0]) for pair in zip(chunks, requests, strict=True)):
        return None
    scans = list(map(_Scan.of, chunks, requests))
    first = scans[0].chunk

    moved = not used.isdisjoint(MOTIONS)
    stored, names, separate = _layout(first.cloud, "time_lag" in used, request.used_fields if dtype else None)
    columns = [stored.index(name) if name in stored else -1 for name in names[3:]]
    # Statistics read the unrounded values, and so may features that need float64.
    may_be_wide = any(not np.can_cast(first.cloud[name].dtype, np.float32) for name in separate)
    moved_dtype = "float64" if request.has_statistics or may_be_wide else dtype or "float64"
    table = np.empty((points, len(names)), moved_dtype if moved else "float32")
    input_rows = np.empty(points, np.int32) if rows or separate or first.labels is not None else None
    start, kept, kept_by_scan, dropped = 0, 0, [], [0] * len(_FILTERS)
    for scan in scans:
        more, lost = kernels.prepare_scan(
            scan.chunk.cloud.table(stored, np.float32),
            _scan_steps(scan, columns),
            table[kept:],
            None if input_rows is None else input_rows[kept:],
            start,
            scan.passing,
        )
        start += len(scan.chunk.cloud)
        kept += more
        kept_by_scan.append(more)
        dropped = [before + now for before, now in zip(dropped, lost, strict=True)]
    input_rows = None if input_rows is None or kept == points else input_rows[:kept]

    def kept_of(parts: list[NDArray[Any]]) -> NDArray[Any]:
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return whole if input_rows is None else take(whole, input_rows)

    fields: Mapping[str, NDArray[Any]] = Columns(table[:kept], names)
    if separate or (moved and not dtype):  # only the coordinates become float64
        others = {name: kept_of([scan.chunk.cloud[name] for scan in scans]) for name in separate}
        copied = {name: cast(fields[name], np.float32) for name in names[3:]}
        fields = {**{axis: fields[axis] for axis in XYZ}, **others, **copied}
    sensors = ORIGIN if dtype else _moved_sensors(scans, kept_by_scan)
    cloud = with_members(first.cloud, fields=fields, sensors=sensors)
    labels = None if first.labels is None else kept_of([scan.chunk.labels for scan in scans])
    missed = sum(scan.missed for scan in scans)
    filtered = dict(zip(_FILTERS, dropped, strict=True))
    counts = Dropped(where=points - kept - sum(dropped) - missed, missed_returns=missed, **filtered)
    return Selection(cloud, labels, input_rows, points, counts)


def _layout(cloud: Cloud, with_lag: bool, wanted: Names | None) -> tuple[Names, Names, Names]:
    """The fields that the pass reads, those that it writes, and those that are taken afterwards by row.

    It copies the fields of a table, and leaves separate arrays alone. If safe, all but `wanted` are left out.
    """
    read, separate = (cloud.names, ()) if isinstance(cloud.fields, Columns) else (XYZ, cloud.names[3:])
    written = (*read, "time_lag") if with_lag else read
    if wanted and wanted[:3] == XYZ and set(wanted) <= set(written):
        return read, tuple(dict.fromkeys(wanted)), ()
    return read, written, separate


def _allows_options(chunks: Sequence[Chunk], request: Request) -> bool:
    """Whether the pass knows every step, option of a step, and option of a scan that is set."""
    for option in GROUPS["Steps"]:
        if option.name not in _ALLOWED_FOR_A_REQUEST and getattr(request, option.name) != option.default:
            return False
    return all(_ALLOWED_FOR_A_SCAN.issuperset(chunk.options) for chunk in chunks)


@functools.lru_cache(maxsize=64)
def _allows_names(names: tuple[str, ...]) -> bool:
    """Whether the coordinates come first, and the steps would only copy the other fields."""
    if names[:3] != XYZ:
        return False
    if "time_lag" in names:  # the step of that name would overwrite it
        return False
    if directions(names):  # normals and the like rotate with the points
        return False
    return not rotations(names)


def _is_float32(cloud: Cloud) -> bool:
    """Whether the coordinates are plain NumPy arrays of float32, and neither tensors nor a subclass."""
    if isinstance(cloud.fields, Packed):
        return False
    arrays = (
        [cloud.fields.array] if isinstance(cloud.fields, Columns) else [cloud.fields[axis] for axis in XYZ]
    )
    return all(type(array) is np.ndarray and array.dtype == np.float32 for array in arrays)


def _allows_scan(chunk: Chunk, request: Request, first: Chunk, first_request: Request) -> bool:
    """Whether the pass can do this scan's steps. Each request includes its scan's own options."""
    cloud = chunk.cloud
    # The result takes its field names and warnings from the first scan.
    if cloud.names != first.cloud.names:
        return False
    if not _is_float32(cloud) or isinstance(cloud.fields, Columns) != isinstance(first.cloud.fields, Columns):
        return False
    if chunk.label_field != first.label_field:  # renaming its labels would change only some scans' tables
        return False
    if cloud.notices != first.cloud.notices:
        return False
    if (request.time_lag is None) != (first_request.time_lag is None):
        return False
    if cloud.sensors.which is not None:  # the kernel measures ranges from one sensor
        return False
    if isinstance(cloud.sensors, UnknownSensors):  # it would come out as a known one
        return False
    if cloud.default_features and request.time_lag is not None:  # `time_lag` would have to join them
        return False
    # In the remaining cases a step raises an error, which is left to `step_by_step`.
    if request.camera_view is not None and request.image_size is None:
        return False
    return not isinstance(request.camera_view, str)  # a folder or "auto", for which no file was found


def _motions(request: Request) -> list[tuple[str, tuple[float, ...]]]:
    """The name and matrix of each step that moves points. Skipping an identity pose preserves -0.0."""
    return [
        (name, matrix)
        for name in MOTIONS
        if (matrix := getattr(request, name)) is not None and (name != "pose" or matrix != IDENTITY)
    ]


def _scan_steps(scan: _Scan, columns: list[int]) -> ScanSteps:
    chunk, request = scan.chunk, scan.request
    view, camera = (
        (0, ()) if request.camera_view is None else step("camera_view").rule(request.camera_view, request)
    )
    return ScanSteps(
        sensor=chunk.cloud.sensors.positions[0].tolist(),
        min_range=request.min_range,
        max_range=request.max_range,
        drop_boxes=step("drop_box").edges(request.drop_box, np.float32) if request.drop_box else (),
        view=view,
        camera=camera,
        image_size=request.image_size or (0, 0),
        motions=[(matrix, name == "sweep_pose") for name, matrix in _motions(request)],
        crop=request.crop or (),
        columns=columns,
        time_lag=request.time_lag or 0.0,
        factors=scan.factors,
    )


def _moved_sensors(scans: Sequence[_Scan], kept: Sequence[int]) -> Sensors:
    """Where the steps put each scan's sensor. `kept` has the number of points that each scan keeps."""
    places = []
    for chunk, request, *_ in scans:
        place = chunk.cloud.sensors.positions[0]
        for name, matrix in _motions(request):
            if name != "sweep_pose":  # that step moves only the points
                place = step("transform").product(matrix, *place)
        places.append(place)
    positions = np.array(places, np.float64)
    if (positions == positions[0]).all():
        return Sensors(positions[:1])
    return Sensors(positions, np.arange(len(kept), dtype=np.min_scalar_type(len(kept))).repeat(kept))
