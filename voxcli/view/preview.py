"""`--preview`: drawing a result right after it is made."""

from __future__ import annotations

from voxcli.operations.driver import Finished
from voxcli.settings.values import Settings
from voxcli.sources.sample import Sample
from voxcli.support.machine import peak_memory, resident_memory
from voxcli.support.timing import Timer
from voxcli.view.classes import suggested_by
from voxcli.view.scene import MAX_CUBES, Look, make_scene
from voxcli.view.writing import write_view
from voxcli.warning import OutputWarning

# The memory that a preview takes, at most.
_DRAWING_BYTES, _BYTES_A_CUBE, _BYTES_A_VOXEL = 160 << 20, 500, 100


def write_preview(
    finished: Finished, sample: Sample, settings: Settings, timer: Timer, path: str, overwrite: bool
) -> None:
    """Draws the result, and adds that stage to its report."""

    report, result, chunks, limit = finished.report, finished.result, finished.chunks, settings.memory_limit
    needed = (
        _DRAWING_BYTES + _BYTES_A_CUBE * min(report["voxels"], MAX_CUBES) + _BYTES_A_VOXEL * report["voxels"]
    )
    if result is None or (limit is not None and resident_memory() + needed > limit):
        fix = f"run voxcli view {report['output']}" if report["output"] else "give -o and view that file"
        cause = "was not drawn, since that would pass the memory limit"
        report["warnings"].append(OutputWarning("not-drawn", cause, fix, path))
        report["preview"] = None
        return
    if not chunks:
        cause = "shows no source points, since the cloud was streamed"
        report["warnings"].append(OutputWarning("not-drawn", cause, source=path))
    first, *others = report["inputs"]
    source = f"{first} and {len(others)} more" if others else first
    dataset = suggested_by([sample.scans[0].labels, sample.labels])
    scene = make_scene(source, result, chunks, Look(dataset=dataset))
    warnings = write_view([scene], path, overwrite)
    timer.lap("preview")
    report["warnings"] = list(dict.fromkeys([*report["warnings"], *scene.notes, *warnings]))
    report.update(preview=path, seconds=timer.seconds(), peak_memory_bytes=peak_memory())
