"""The main job from file to file: read, voxelize, write, each timed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from voxcli import backends
from voxcli.backends import Backend
from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.georeference import crs_report, degree_warnings
from voxcli.io import read_clouds
from voxcli.io.atomic import check_output
from voxcli.io.result import save
from voxcli.machine import peak_memory
from voxcli.settings import Settings
from voxcli.timing import Timer
from voxcli.voxelizer import Labels, voxelize_cloud
from voxcli.voxels import Record, Voxels

# Ready for `json.dumps`; the terminal shows the same figures.
Report = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    cloud: Cloud
    result: Voxels
    report: Report


def voxelize_files(inputs: Sequence[str], output: str | None, settings: Settings, overwrite: bool) -> Outcome:
    """Voxelize `inputs` as one cloud. With no `output`, nothing is written."""
    if output is not None:
        if not output.lower().endswith(".npz"):
            raise UsageError(
                f"{output}: voxels are stored as .npz; name the output so, or use voxcli downsample"
            )
        check_output(output, overwrite, inputs)
    timer = Timer()
    backend = backends.shared(settings.request.backend, settings.request.device)
    timer.lap("startup")
    cloud = read_clouds(inputs, settings.reading)
    labels = find_labels(settings.labels, cloud)
    timer.lap("read")
    result = voxelize_cloud(cloud, settings.request, backend, timer, labels)
    if output is not None:
        save(result, output, overwrite=overwrite)
        timer.lap("write")
    warnings = [
        *settings.warnings_for(cloud),
        *result.warnings,
        *degree_warnings(cloud, result.record.lattice.size),
    ]
    report = make_report(inputs, output, result.record, backend, timer, warnings)
    report.update(voxels=len(result), most_points_in_a_voxel=int(result.counts.max(initial=0)))
    return Outcome(cloud, result, report | crs_report(cloud))


def find_labels(field_or_file: str | None, cloud: Cloud) -> Labels:
    if field_or_file is None or field_or_file.casefold() in map(str.casefold, cloud.names):
        return field_or_file
    if not os.path.exists(field_or_file) and not os.path.splitext(field_or_file)[1]:
        return field_or_file  # a mistyped field, whose error lists the real ones
    from voxcli.io.labels import read_labels

    return read_labels(field_or_file, len(cloud))


def make_report(
    inputs: Sequence[str],
    output: str | None,
    record: Record,
    backend: Backend,
    timer: Timer,
    warnings: list[str],
) -> Report:
    """What every command that voxelizes reports. The caller adds `voxels` and `most_points_in_a_voxel`."""
    if record.request.backend == "auto" and backend.name == "numpy":
        warnings = [*warnings, "running on the slower numpy backend: `voxcli backends` says why, and the fix"]
    return {
        "inputs": list(inputs),
        "output": output,
        "backend": backend.name,
        "device": backend.device,
        "dtype": record.lattice.dtype,
        "grid": record.to_meta()["grid"],
        "fields": list(record.fields),
        "points": record.points,
        "points_kept": record.points - sum(record.dropped),
        "dropped": record.dropped._asdict(),
        "seconds": timer.seconds(),
        "peak_memory_bytes": peak_memory(),
        "warnings": warnings,
    }
