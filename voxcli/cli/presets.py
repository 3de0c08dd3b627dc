"""`voxcli presets`."""

from __future__ import annotations

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.reports import show


@click.command("presets", cls=Command)
@options.report_options()
def command() -> None:
    """List the models that --preset knows.

    \b
    Example:
      voxcli presets --json
    """
    from voxcli.settings.presets import presets

    keys = ("max_points", "max_voxels", "max_voxels_training", "columns", "options")
    rows = [
        {"name": name, "voxel_size": preset.grid.voxel_size, "range": preset.grid.range}
        | {key: getattr(preset, key) for key in keys}
        for name, preset in presets().items()
    ]
    show({"presets": rows}, _print)


def _print(_: object) -> None:
    from voxcli.grid import format_numbers
    from voxcli.options.table import OPTIONS
    from voxcli.settings.presets import presets

    for name, preset in presets().items():
        click.secho(name, bold=True)
        size, box = format_numbers(preset.grid.voxel_size), format_numbers(preset.grid.range or ())
        click.echo(f"  --voxel-size {size} --range {box}")
        if preset.options:
            click.echo(
                "  " + " ".join(f"{OPTIONS[key].flag}={value}" for key, value in preset.options.items())
            )
        click.echo(f"  .bin columns: {','.join(preset.columns)}")
        if preset.max_points is not None:
            training = f" ({preset.max_voxels_training} in training)" * (
                preset.max_voxels_training != preset.max_voxels
            )
            click.echo(
                f"  with --hard: --max-points {preset.max_points} --max-voxels {preset.max_voxels}{training}"
            )
