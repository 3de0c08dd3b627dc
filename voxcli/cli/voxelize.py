"""`voxcli voxelize`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.jobs import inputs_argument, prepare_job
from voxcli.cli.reports import show
from voxcli.options.table import VOXELIZE

_EVERYDAY = (
    *("output", "voxel_size", "range", "reduce", "features", "stats", "backend", "preset", "hard", "labels"),
    *("resolution", "mesh", "columns", "preview", "as_json", "overwrite"),
)


@click.command("voxelize", cls=Command, everyday=_EVERYDAY)
@inputs_argument
@click.option(
    "-o", "--output", type=options.FILE, help="An .npz, a table (.csv...), .tif, .binvox, .vox or .vti."
)
@click.option("--preview", type=options.FILE, help="Also draw it, as a .png, .html, .ply or .vtp.")
@options.flags_of(VOXELIZE)
@options.report_options(options.overwrite_option)
def command(
    inputs: tuple[str, ...],
    output: str | None,
    preview: str | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Turn a cloud into voxel coordinates and summed features, and time it.

    INPUT is a PLY, BIN or other cloud or mesh. Several inputs with the same fields count as one.

    \b
    Examples:
      voxcli voxelize scan.ply --voxel-size 0.1 --backend cpu -o scan.npz
      voxcli voxelize scan.bin --preset kitti-pointpillars --hard -o pillars.npz
    """
    from voxcli.io.atomic import together
    from voxcli.operations.driver import files_read

    job = prepare_job(VOXELIZE, inputs, flags)
    if preview is not None:
        from voxcli.view.preview import write_preview
        from voxcli.view.writing import check_view_output

        check_view_output(preview, overwrite, files_read(job.sample, job.settings))
    with together():
        finished = job.run(output, overwrite, with_result=preview is not None)
        if preview is not None:
            write_preview(finished, job.sample, job.settings, job.timer, preview, overwrite)
    show(finished.report, _print_report, is_timed=True)


def _print_report(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_voxels, print_report

    print_report(
        report, describe_voxels(report) | ({"preview": report["preview"]} if report.get("preview") else {})
    )
