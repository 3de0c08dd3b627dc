"""`voxcli downsample`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings
from voxcli.cli.progress import stream_progress


@click.command("downsample", cls=options.Command)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="A .ply, .pcd, .las, .laz, .bin, .csv, .npy, .feather or .parquet.",
)
@options.flags(
    "Grid",
    "Downsampling",
    "labels",
    "no_labels",
    "Sequences",
    "point_map",
    "Cells",
    "Steps",
    "Reading",
    "Running",
    without=["shuffle"],
)
@options.json_option
@options.overwrite_option
def command(
    inputs: tuple[str, ...], output: str | None, as_json: bool, overwrite: bool, **flags: Any
) -> None:
    """Keep one point per voxel, with all its fields.

    \b
    Examples:
      voxcli downsample room.ply --voxel-size 0.05 -o small.ply
      voxcli downsample tile.laz --target-points 100000 --keep lowest --where classification==2 -o ground.laz
    """
    from voxcli.operations.downsample.operation import downsample_files
    from voxcli.settings.resolve import resolve
    from voxcli.sources.samples import find_scans

    scans, settings = find_scans(inputs, resolve(flags))
    with stream_progress() as progress:
        report = downsample_files(scans, output, settings, overwrite, progress)
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
        return
    from voxcli.cli.tables import print_report

    rules = report["rules"]
    extra = {
        f"rule {rule}": ", ".join(name for name in rules if rules[name] == rule) for rule in rules.values()
    }
    print_report(report, {"keep": report["keep"], **extra})
