"""`voxcli voxelize`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings


@click.command("voxelize")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="The .npz to write. Without it, only report.")
@options.voxelize_options
@options.json_option
@options.overwrite_option
def command(inputs: tuple[str, ...], output: str | None, as_json: bool, overwrite: bool, **flags: Any) -> None:
    """Turn a cloud into voxel coordinates and features.

    Several inputs with the same fields count as one cloud.

    \b
    Examples:
      voxcli voxelize scan.bin --voxel-size 0.05,0.05,0.1 --range 0,-40,-3,70.4,40,1 -o scan.npz
      voxcli voxelize scan.bin --preset kitti-pointpillars --hard -o pillars.npz
    """
    from voxcli.pipeline import voxelize_files
    from voxcli.settings import resolve

    report = voxelize_files(inputs, output, resolve(flags), overwrite).report
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
    else:
        from voxcli.cli.tables import print_report

        print_report(report)
