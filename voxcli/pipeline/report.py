"""What a job reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from voxcli.backends import Backend
from voxcli.support.machine import peak_memory
from voxcli.support.timing import Timer
from voxcli.voxels import Record

if TYPE_CHECKING:
    from voxcli.streaming.stream import Job

# Ready for `json.dumps`; the terminal shows the same figures.
Report = dict[str, Any]


def make_report(
    inputs: Sequence[str],
    output: str | None,
    record: Record,
    backend: Backend,
    timer: Timer,
    warnings: list[str],
    job: Job | None = None,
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
        "streamed": job is not None,
        "spilled_bytes": 0 if job is None else job.spill.written,
        "warnings": warnings,
    }
