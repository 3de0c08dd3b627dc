"""`voxcli downsample`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.jobs import inputs_argument, prepare_job
from voxcli.cli.reports import show
from voxcli.options.table import DOWNSAMPLE

_EVERYDAY = (
    "output",
    "voxel_size",
    "drop_moving",
    "target_points",
    "keep",
    "min_points",
    "where",
    "range",
    "poses",
    "memory_limit",
    "as_json",
    "overwrite",
)


@click.command("downsample", cls=Command, everyday=_EVERYDAY)
@inputs_argument
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="A .ply, .pcd, .las, .laz, .bin, .csv, .npy, .feather or .parquet.",
)
@options.flags_of(DOWNSAMPLE)
@options.report_options(options.overwrite_option)
def command(inputs: tuple[str, ...], output: str | None, overwrite: bool, **flags: Any) -> None:
    """Keep one point per voxel, with all its fields.

    \b
    Examples:
      voxcli downsample room.ply --voxel-size 0.05 -o small.ply
      voxcli downsample tile.laz --voxel-size 1 --keep lowest -o ground.laz
    """
    show(prepare_job(DOWNSAMPLE, inputs, flags).run(output, overwrite).report, _print_report, is_timed=True)


def _print_report(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import format_grid, print_report

    rules = report["rules"]
    by_rule = {
        f"rule {rule}": ", ".join(name for name in rules if rules[name] == rule) for rule in rules.values()
    }
    print_report(report, {"grid": format_grid(report["grid"]), "keep": report["keep"], **by_rule})
