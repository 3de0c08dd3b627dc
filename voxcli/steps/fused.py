"""The steps of plain float32 scans in one native pass. `step_by_step` is its reference, and does the rest."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.backends import Backend
from voxcli.cloud import ORIGIN, XYZ, Columns
from voxcli.options import MAX_POINTS
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, step
from voxcli.support.meanings import directions, rotations
from voxcli.support.motion import IDENTITY
from voxcli.voxels import Dropped

# In the order that the kernel counts their drops.
_FILTERS = ("min_range", "max_range", "drop_box", "camera_view", "crop")
_MOTIONS = ("pose", "sweep_pose", "transform")
_NATIVE = frozenset((*_FILTERS, *_MOTIONS, "time_lag"))
_AROUND = _NATIVE | {"label_map", "shuffle"}


def in_one_pass(
    chunks: Sequence[Chunk], request: Request, backend: Backend, dtype: str | None = None, rows: bool = True
) -> Selection | None:
    """None if the steps have to run one by one. The sensors' positions are not followed.

    With a `dtype`, the caller wants only the request's features in that type, and float64 coordinates may
    be rounded to it. Without `rows`, it does not ask where the points came from.
    """
    if not hasattr(backend, "prepare_scan"):
        return None
    requests = [request.replace(**chunk.options) if chunk.options else request for chunk in chunks]
    used, first = {name for own in requests for name in own.steps}, chunks[0]
    points = sum(len(chunk.cloud) for chunk in chunks)
    if not (used & _NATIVE and used <= _AROUND and points <= MAX_POINTS and _are_plain(chunks, requests)):
        return None

    stored, moved = first.cloud.names, not used.isdisjoint(_MOTIONS)
    names = (*stored, "time_lag") if "time_lag" in used else stored
    if dtype and request.features and request.features[:3] == XYZ and set(request.features) <= set(names):
        names = tuple(dict.fromkeys(request.features))
    columns = [stored.index(name) if name in stored else -1 for name in names[3:]]
    table = np.empty((points, len(names)), (dtype or "float64") if moved else "float32")
    places = np.empty(points, np.int32) if rows or first.labels is not None else None
    start, kept, dropped = 0, 0, [0] * len(_FILTERS)
    for chunk, own in zip(chunks, requests, strict=True):
        scan: Any = chunk.cloud.fields
        steps = _native_steps(own, chunk, columns)
        more, lost = backend.prepare_scan(
            scan.array, steps, table[kept:], None if places is None else places[kept:], start
        )
        start, kept, dropped = (
            start + len(scan.array),
            kept + more,
            list(map(sum, zip(dropped, lost, strict=True))),
        )

    fields: Any = Columns(table[:kept], names)
    if moved and not dtype:
        fields = {
            name: values if name in XYZ else values.astype(np.float32) for name, values in fields.items()
        }
    cloud, labels = dataclasses.replace(first.cloud, fields=fields, sensors=ORIGIN), None
    places = None if places is None or kept == points else places[:kept]
    if first.labels is not None:
        renamed = (
            step("label_map").apply(chunk, request.label_map, request) if request.label_map else chunk
            for chunk in chunks
        )
        labels = np.concatenate([chunk.labels for chunk in renamed])
        labels = labels if places is None else labels[places]
    counts = Dropped(**dict(zip(_FILTERS, dropped, strict=True)))
    return Selection(cloud, labels, places, points, counts)


def moves(chunks: Sequence[Chunk], request: Request) -> bool:
    return any(name in request.steps or chunk.options.get(name) for chunk in chunks for name in _MOTIONS)


def _are_plain(chunks: Sequence[Chunk], requests: Sequence[Request]) -> bool:
    """Tables that are alike, with nothing that needs turning, and no step that has an error to raise."""
    names, first = chunks[0].cloud.names, requests[0]
    if (
        names[:3] != XYZ
        or "time_lag" in names
        or (len(names) > 5 and (directions(names) or rotations(names)))
    ):
        return False
    if first.label_map and (chunks[0].label_field or (chunks[0].labels is None and not first.model_input)):
        return False
    for chunk, own in zip(chunks, requests, strict=True):
        cloud, fields = chunk.cloud, chunk.cloud.fields
        if not (isinstance(fields, Columns) and type(fields.array) is np.ndarray and fields.names == names):
            return False
        if fields.array.dtype != np.float32 or cloud.sensors.which is not None or cloud.default_features:
            return False
        if len(own.drop_box or ()) > 6:
            return False
        if cloud.warnings != chunks[0].cloud.warnings or (own.time_lag is None) != (first.time_lag is None):
            return False
        if own.camera_view is not None and (own.image_size is None or isinstance(own.camera_view, str)):
            return False
    return True


def _native_steps(request: Request, chunk: Chunk, columns: list[int]) -> tuple[Any, ...]:
    """The arguments of the kernels' `Steps`."""
    view, camera = (
        (0, ()) if request.camera_view is None else step("camera_view").rule(request.camera_view, request)
    )
    motions = [
        (matrix, name == "sweep_pose")
        for name in _MOTIONS
        if (matrix := getattr(request, name)) is not None and (name != "pose" or matrix != IDENTITY)
    ]
    return (
        chunk.cloud.sensors.positions[0].tolist(),
        -1 if request.min_range is None else request.min_range,
        -1 if request.max_range is None else request.max_range,
        request.drop_box and step("drop_box").edges(request.drop_box, np.float32),
        view,
        camera,
        request.image_size or (0, 0),
        motions,
        request.crop,
        columns,
        request.time_lag or 0.0,
    )
