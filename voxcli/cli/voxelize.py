"""`voxcli voxelize`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings

if TYPE_CHECKING:
    from voxcli.pipeline import Outcome


@click.command("voxelize")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="The .npz to write. Without it, only report.")
@click.option(
    "--preview", type=options.FILE, help="Also write a picture (.png), page (.html) or mesh (.ply)."
)
@options.voxelize_options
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
    """Turn a cloud into voxel coordinates and features.

    Several inputs with the same fields count as one cloud.

    \b
    Examples:
      voxcli voxelize scan.bin --voxel-size 0.05,0.05,0.1 --range 0,-40,-3,70.4,40,1 -o scan.npz
      voxcli voxelize scan.bin --preset kitti-pointpillars --hard -o pillars.npz
    """
    from voxcli.pipeline import voxelize_files
    from voxcli.settings import resolve

    settings = resolve(flags)
    if preview is not None:
        from voxcli.view import check_view_output

        check_view_output(preview, overwrite, inputs)
    outcome = voxelize_files(inputs, output, settings, overwrite)
    report = outcome.report
    if preview is not None:
        _write_preview(outcome, preview, overwrite)
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
    else:
        from voxcli.cli.tables import print_report

        print_report(report, None if preview is None else {"preview": preview})


def _write_preview(outcome: Outcome, path: str, overwrite: bool) -> None:
    """Draws the outcome, and adds that stage to its report."""
    start, report = time.perf_counter(), outcome.report
    from voxcli.view import write_view
    from voxcli.view.scene import make_scene

    first, *others = report["inputs"]
    scene = make_scene(f"{first} and {len(others)} more" if others else first, outcome.result, outcome.cloud)
    write_view(scene, path, overwrite)
    spent, total = time.perf_counter() - start, report["seconds"].pop("total")
    report["seconds"].update(preview=spent, total=total + spent)
    report["warnings"] = list(dict.fromkeys([*report["warnings"], *scene.notes]))
    report["preview"] = path
