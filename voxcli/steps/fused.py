"""A short cut that runs the steps of float32 scans in one native pass.

It must give what `step_by_step` gives, which also handles every case that the pass does not. The pass lists
the options that it allows, so a new step or option turns it off until it is added here.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, ScanSteps
from voxcli.cloud import ORIGIN, XYZ, Columns, Sensors
from voxcli.options import GROUPS, MAX_POINTS
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, step
from voxcli.support.meanings import directions, rotations
from voxcli.support.motion import IDENTITY
from voxcli.voxels import Dropped

_FILTERS = (
    "min_range",
    "max_range",
    "drop_box",
    "camera_view",
    "crop",
)  # in the order of the kernel's counts
_MOTIONS = ("pose", "sweep_pose", "transform")  # in the order they run
_NATIVE_STEPS = frozenset((*_FILTERS, *_MOTIONS, "time_lag"))
# The options that one scan may set for itself.
_ALLOWED_FOR_A_SCAN = _NATIVE_STEPS | {"image_size"}
# Labels are renamed beside the native pass, and the caller shuffles after it.
_ALLOWED_FOR_A_REQUEST = _ALLOWED_FOR_A_SCAN | {"label_map", "shuffle"}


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
    if used.isdisjoint(_NATIVE_STEPS):  # the pass would only copy the points
        return None
    points = sum(len(chunk.cloud) for chunk in chunks)
    if points > MAX_POINTS:  # the kernel numbers rows in int32
        return None
    if not _allows_names(first.cloud.names):
        return None
    scans = []
    for chunk, own in zip(chunks, requests, strict=True):
        if (scan := _float32_table(chunk)) is None:
            return None
        if not _allows_scan(chunk, own, first, requests[0]):
            return None
        scans.append(scan)

    stored, moved = first.cloud.names, not used.isdisjoint(_MOTIONS)
    names = (*stored, "time_lag") if "time_lag" in used else stored
    if dtype and request.features and request.features[:3] == XYZ and set(request.features) <= set(names):
        names = tuple(dict.fromkeys(request.features))
    columns = [stored.index(name) if name in stored else -1 for name in names[3:]]
    table = np.empty((points, len(names)), (dtype or "float64") if moved else "float32")
    input_rows = np.empty(points, np.int32) if rows or first.labels is not None else None
    start, kept, kept_by_scan, dropped = 0, 0, [], [0] * len(_FILTERS)
    for chunk, own, scan in zip(chunks, requests, scans, strict=True):
        more, lost = kernels.prepare_scan(
            scan,
            _scan_steps(chunk, own, columns),
            table[kept:],
            None if input_rows is None else input_rows[kept:],
            start,
        )
        start += len(scan)
        kept += more
        kept_by_scan.append(more)
        dropped = [before + now for before, now in zip(dropped, lost, strict=True)]

    fields: Mapping[str, NDArray[Any]] = Columns(table[:kept], names)
    if moved and not dtype:  # only the coordinates become float64
        fields = {
            name: values if name in XYZ else values.astype(np.float32) for name, values in fields.items()
        }
    sensors = ORIGIN if dtype else _moved_sensors(chunks, requests, kept_by_scan)
    cloud, labels = dataclasses.replace(first.cloud, fields=fields, sensors=sensors), None
    input_rows = None if input_rows is None or kept == points else input_rows[:kept]
    if first.labels is not None:
        renamed = (
            step("label_map").apply(chunk, request.label_map, request) if request.label_map else chunk
            for chunk in chunks
        )
        labels = np.concatenate([chunk.labels for chunk in renamed])
        labels = labels if input_rows is None else labels[input_rows]
    counts = Dropped(**dict(zip(_FILTERS, dropped, strict=True)))
    return Selection(cloud, labels, input_rows, points, counts)


def moves(chunks: Sequence[Chunk], request: Request) -> bool:
    """Whether a pose or a transform applies to any of the chunks."""
    return any(name in request.steps or chunk.options.get(name) for chunk in chunks for name in _MOTIONS)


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


def _float32_table(chunk: Chunk) -> NDArray[np.float32] | None:
    """The plain NumPy array of float32 that holds all of the chunk's fields, if there is one."""
    fields = chunk.cloud.fields
    if not isinstance(fields, Columns):
        return None
    if type(fields.array) is not np.ndarray:  # a tensor, or a subclass with its own arithmetic
        return None
    return fields.array if fields.array.dtype == np.float32 else None


def _allows_scan(chunk: Chunk, request: Request, first: Chunk, first_request: Request) -> bool:
    """Whether the pass can do this scan's steps. Each request includes its scan's own options."""
    cloud = chunk.cloud
    # The result takes its field names and warnings from the first scan.
    if cloud.names != first.cloud.names:
        return False
    if cloud.warnings != first.cloud.warnings:
        return False
    if (request.time_lag is None) != (first_request.time_lag is None):
        return False
    if cloud.sensors.which is not None:  # the kernel measures ranges from one sensor
        return False
    if cloud.default_features:  # `time_lag` would have to join them
        return False
    if request.label_map and chunk.label_field:  # that field would have to be renamed too
        return False
    # In the remaining cases a step raises an error, which is left to `step_by_step`.
    if request.label_map and chunk.labels is None and not request.model_input:
        return False
    if request.camera_view is not None and request.image_size is None:
        return False
    return not isinstance(request.camera_view, str)  # a folder or "auto", for which no file was found


def _motions(request: Request) -> list[tuple[str, tuple[float, ...]]]:
    """The name and matrix of each step that moves points. Skipping an identity pose preserves -0.0."""
    return [
        (name, matrix)
        for name in _MOTIONS
        if (matrix := getattr(request, name)) is not None and (name != "pose" or matrix != IDENTITY)
    ]


def _scan_steps(chunk: Chunk, request: Request, columns: list[int]) -> ScanSteps:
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
    )


def _moved_sensors(chunks: Sequence[Chunk], requests: Sequence[Request], kept: Sequence[int]) -> Sensors:
    """Where the steps put each scan's sensor. `kept` has the number of points that each scan keeps."""
    places = []
    for chunk, request in zip(chunks, requests, strict=True):
        place = chunk.cloud.sensors.positions[0]
        for name, matrix in _motions(request):
            if name != "sweep_pose":  # that step moves only the points
                place = step("transform").product(matrix, *place)
        places.append(place)
    positions = np.array(places, np.float64)
    if (positions == positions[0]).all():
        return Sensors(positions[:1])
    return Sensors(positions, np.arange(len(kept), dtype=np.min_scalar_type(len(kept))).repeat(kept))
