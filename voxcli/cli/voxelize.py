"""`voxcli voxelize`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings
from voxcli.cli.progress import stream_progress

if TYPE_CHECKING:
    from voxcli.operations.voxelize.operation import Outcome

# The memory that a preview takes, at most.
_DRAWING_BYTES, _BYTES_A_CUBE, _BYTES_A_VOXEL = 160 << 20, 500, 100


@click.command("voxelize", cls=options.Command)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="The .npz to write. Without it, only report.")
@click.option(
    "--preview", type=options.FILE, help="Also write a picture (.png), page (.html) or mesh (.ply)."
)
@options.flags()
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
    from voxcli.io.atomic import together
    from voxcli.operations.voxelize.operation import voxelize_files
    from voxcli.settings.resolve import resolve
    from voxcli.sources.samples import find_scans

    scans, settings = find_scans(inputs, resolve(flags))
    if preview is not None:
        from voxcli.view import check_view_output

        check_view_output(preview, overwrite, settings.files_read(scans))
    with together():
        with stream_progress() as progress:
            outcome = voxelize_files(
                scans, output, settings, overwrite, progress, keep_result=preview is not None
            )
        if preview is not None:
            _write_preview(
                outcome, preview, overwrite, settings.memory_limit, [scans[0].labels, settings.labels]
            )
    report = outcome.report
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
    else:
        from voxcli.cli.tables import print_report

        print_report(report, {"preview": preview} if report.get("preview") else None)


def _write_preview(
    outcome: Outcome, path: str, overwrite: bool, limit: int | None, labels: list[Any]
) -> None:
    """Draws the outcome, and adds that stage to its report."""
    start, report = time.perf_counter(), outcome.report
    from voxcli.support.machine import peak_memory, resident_memory
    from voxcli.view import write_view
    from voxcli.view.classes import suggested_by
    from voxcli.view.scene import MAX_CUBES, Look, make_scene

    needed = (
        _DRAWING_BYTES + _BYTES_A_CUBE * min(report["voxels"], MAX_CUBES) + _BYTES_A_VOXEL * report["voxels"]
    )
    if outcome.result is None or (limit is not None and resident_memory() + needed > limit):
        fix = f"run voxcli view {report['output']}" if report["output"] else "give -o and view that file"
        report["warnings"].append(f"{path}: was not drawn, since that would pass the memory limit; {fix}")
        report["preview"] = None
        return
    if not outcome.chunks:
        report["warnings"].append(f"{path}: shows no source points, since the cloud was streamed")
    first, *others = report["inputs"]
    source = f"{first} and {len(others)} more" if others else first
    scene = make_scene(source, outcome.result, outcome.chunks, Look(dataset=suggested_by(labels)))
    write_view(scene, path, overwrite)
    spent, total = time.perf_counter() - start, report["seconds"].pop("total")
    report["seconds"].update(preview=spent, total=total + spent)
    report["warnings"] = list(dict.fromkeys([*report["warnings"], *scene.notes]))
    report.update(preview=path, peak_memory_bytes=peak_memory())
