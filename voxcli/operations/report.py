"""What a job reports."""

from __future__ import annotations

from typing import Any

from voxcli.cloud import Cloud
from voxcli.io.georeference import crs_report
from voxcli.operations.driver import Opened
from voxcli.support.machine import peak_memory
from voxcli.voxels import Record

# Ready for `json.dumps`; the terminal shows the same figures.
Report = dict[str, Any]


def make_report(
    opened: Opened,
    output: str | None,
    source: Cloud,
    record: Record,
    counts: tuple[int, int],
    warnings: list[str],
) -> Report:
    """`counts` are the voxels, and the most points in one."""
    scans, backend, timer, _, job = opened
    if record.request.backend == "auto" and backend.name == "numpy":
        warnings = [*warnings, "running on the slower numpy backend: `voxcli backends` says why, and the fix"]
    return {
        "inputs": list(dict.fromkeys(scan.path for scan in scans)),
        "output": output,
        "backend": backend.name,
        "device": backend.device,
        **({"ran_in": timer.ran_in} if timer.ran_in else {}),
        "dtype": record.lattice.dtype,
        "grid": record.to_meta()["grid"],
        "fields": list(record.fields),
        "points": record.points,
        "points_kept": record.kept,
        "dropped": record.causes(),
        "seconds": timer.seconds(),
        "peak_memory_bytes": peak_memory(),
        "streamed": job is not None,
        "spilled_bytes": 0 if job is None else job.spill.written,
        "warnings": list(dict.fromkeys(warnings)),
        "voxels": counts[0],
        "most_points_in_a_voxel": counts[1],
        **crs_report(source),
    }
