"""A short cut that runs the steps of float32 scans in one native pass.

It must give what `step_by_step` gives, which also handles every case that the pass does not.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, ScanSteps
from voxcli.cloud import ORIGIN, XYZ, Cloud, Columns, Sensors, UnknownSensors
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.steps.base import Chunk, NativeScan, Selection, has_float32_xyz
from voxcli.steps.compiling import Steps
from voxcli.support.arrays import cast, take
from voxcli.support.copies import with_members
from voxcli.support.meanings import directions, rotations
from voxcli.support.motion import product_with_point
from voxcli.voxels import Dropped

Names = tuple[str, ...]

_FILTERS = ("min_range", "max_range", "drop_box", "camera_view", "crop")  # as the kernel counts them


def in_one_pass(
    chunks: Sequence[Chunk],
    steps: Sequence[Steps],
    request: Request,
    backend: Backend,
    dtype: str | None = None,
    rows: bool = True,
    sensors: bool = False,
) -> Selection | None:
    """What each chunk's `steps` leave of it, or None if they have to run one by one.

    A `dtype` says that the caller needs only the request's features, in that type: moved coordinates may be
    rounded to it, and other fields left out, as may the sensors unless it asks for `sensors`. With `rows`
    false, the result need not say which points of the input it holds.
    """
    every, first = [step for own in steps for step in own], chunks[0]
    if (kernels := backend.scan_kernels) is None or not all(step.is_native for step in every):
        return None
    if not any(step.gains_by_the_pass for step in every):  # the pass would only copy the points
        return None
    points = sum(len(chunk.cloud) for chunk in chunks)
    if points > MAX_POINTS:  # the kernel numbers rows in int32
        return None
    if not (_allows_names(first.cloud.names) and all(_allows_scan(chunk, first) for chunk in chunks)):
        return None
    with np.errstate(all="ignore"):
        scans = list(map(_native_scan, chunks, steps))
    first, moved = scans[0].chunk, any(step.moves for step in every)

    wanted = request.used_fields if dtype else None
    stored, names, separate = _layout(first.cloud, scans[0].time_lag is not None, wanted)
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
    places = _moved_sensors(scans, kept_by_scan) if sensors or not dtype else ORIGIN
    cloud = with_members(first.cloud, fields=fields, sensors=places)
    labels = None if first.labels is None else kept_of([scan.chunk.labels for scan in scans])
    missed = sum(scan.missed_returns for scan in scans)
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


def _allows_scan(chunk: Chunk, first: Chunk) -> bool:
    cloud, has_lag = chunk.cloud, chunk.options.get("time_lag") is not None
    # The result takes its field names and warnings from the first scan.
    if cloud.names != first.cloud.names or cloud.notices != first.cloud.notices:
        return False
    if not has_float32_xyz(cloud) or isinstance(cloud.fields, Columns) != isinstance(
        first.cloud.fields, Columns
    ):
        return False
    if chunk.label_field != first.label_field:  # renaming its labels would change only some scans' tables
        return False
    if has_lag != (first.options.get("time_lag") is not None):
        return False
    if cloud.sensors.which is not None:  # the kernel measures ranges from one sensor
        return False
    if isinstance(cloud.sensors, UnknownSensors):  # it would come out as a known one
        return False
    return not (cloud.default_features and has_lag)  # `time_lag` would have to join them


def _native_scan(chunk: Chunk, steps: Steps) -> NativeScan:
    scan = NativeScan(chunk)
    for step in steps:
        step.add_to(scan)
    if scan.scale is not None and isinstance((cloud := scan.chunk.cloud).fields, Columns):
        scan.chunk = scan.chunk._replace(cloud=with_members(cloud, sensors=scan.scale.sensors_of(cloud)))
    elif scan.scale is not None:  # the pass scales only the columns of a table
        scan.chunk, scan.scale = scan.scale.apply(scan.chunk), None
    return scan


def _scan_steps(scan: NativeScan, columns: list[int]) -> ScanSteps:
    cloud, asked = scan.chunk.cloud, scan.scale.factors if scan.scale else {}
    factors = {cloud.names.index(cloud.resolve(name)): factor for name, factor in asked.items()}
    return ScanSteps(
        sensor=cloud.sensors.positions[0].tolist(),
        motions=scan.motions,
        columns=columns,
        time_lag=scan.time_lag or 0.0,
        factors=list(factors.items()),
        **scan.filters,
    )


def _moved_sensors(scans: Sequence[NativeScan], kept: Sequence[int]) -> Sensors:
    """Where the steps put each scan's sensor. `kept` has the number of points that each scan keeps."""
    places = []
    for scan in scans:
        place = scan.chunk.cloud.sensors.positions[0].tolist()
        for matrix, is_sweep_pose in scan.motions:
            if not is_sweep_pose:  # which moves only the points
                place = product_with_point(matrix, place)
        places.append(place)
    positions = np.array(places, np.float64)
    if (positions == positions[0]).all():
        return Sensors(positions[:1])
    return Sensors(positions, np.arange(len(kept), dtype=np.min_scalar_type(len(kept))).repeat(kept))
