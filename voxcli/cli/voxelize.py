"""`voxcli voxelize`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command, show
from voxcli.cli.jobs import PreparedJob, inputs_argument, prepare_job
from voxcli.options import VOXELIZE
from voxcli.warning import OutputWarning

if TYPE_CHECKING:
    from voxcli.operations.driver import Finished

_EVERYDAY = (
    *("output", "voxel_size", "range", "reduce", "features", "stats", "backend", "preset", "hard", "labels"),
    *("columns", "preview", "as_json", "overwrite"),
)
# The memory that a preview takes, at most.
_DRAWING_BYTES, _BYTES_A_CUBE, _BYTES_A_VOXEL = 160 << 20, 500, 100


@click.command("voxelize", cls=Command, everyday=_EVERYDAY)
@inputs_argument
@click.option("-o", "--output", type=options.FILE, help="An .npz, a table (.csv, .laz...) or a .tif.")
@click.option("--preview", type=options.FILE, help="Also draw it, as a .png, .html or .ply.")
@options.flags_of(VOXELIZE)
@options.json_option
@options.overwrite_option
def command(
    inputs: tuple[str, ...],
    output: str | None,
    preview: str | None,
    as_json: bool,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Turn a cloud into voxel coordinates and summed features, and time it.

    INPUT is a PLY, BIN or other point cloud file. Several inputs with the same fields count as one cloud.

    \b
    Examples:
      voxcli voxelize scan.ply --voxel-size 0.1 --backend cpu -o scan.npz
      voxcli voxelize scan.bin --preset kitti-pointpillars --hard -o pillars.npz
    """
    from voxcli.io.atomic import together
    from voxcli.operations.driver import files_read

    job = prepare_job(VOXELIZE, inputs, flags)
    if preview is not None:
        from voxcli.view import check_view_output

        check_view_output(preview, overwrite, files_read(job.sample, job.settings))
    with together():
        finished = job.run(output, overwrite, with_result=preview is not None)
        if preview is not None:
            _write_preview(job, finished, preview, overwrite)
    show(finished.report, as_json, _print_report)


def _print_report(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_voxels, print_report

    print_report(
        report, describe_voxels(report) | ({"preview": report["preview"]} if report.get("preview") else {})
    )


def _write_preview(job: PreparedJob, finished: Finished, path: str, overwrite: bool) -> None:
    """Draws the result, and adds that stage to its report."""
    from voxcli.support.machine import peak_memory, resident_memory
    from voxcli.view import write_view
    from voxcli.view.classes import suggested_by
    from voxcli.view.scene import MAX_CUBES, Look, make_scene

    (report, result, chunks), limit = finished, job.settings.memory_limit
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
    dataset = suggested_by([job.sample.scans[0].labels, job.sample.labels])
    scene = make_scene(source, result, chunks, Look(dataset=dataset))
    write_view(scene, path, overwrite)
    job.timer.lap("preview")
    report["warnings"] = list(dict.fromkeys([*report["warnings"], *scene.notes]))
    report.update(preview=path, seconds=job.timer.seconds(), peak_memory_bytes=peak_memory())
