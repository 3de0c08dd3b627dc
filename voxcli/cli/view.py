"""`voxcli view`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.messages import print_warnings
from voxcli.cli.progress import stream_progress
from voxcli.cli.reports import is_quiet
from voxcli.options.table import VOXELIZE
from voxcli.options.values import Kind
from voxcli.support.words import printable
from voxcli.view import choices

_EVERYDAY = (
    "output",
    "terminal",
    "color",
    "slice",
    "up",
    "voxel_size",
    "resolution",
    "preset",
    "hard",
    "poses",
    "boxes",
    "frames",
    "overwrite",
)


def _one_of(flag: str, kind: Kind, metavar: str, text: str, **settings: Any) -> options.Decorator:
    return click.option(flag, type=options.choice(kind.choices), metavar=metavar, help=text, **settings)


@click.command("view", cls=Command, everyday=_EVERYDAY)
@click.argument("paths", metavar="FILE [OTHER]", type=options.FILE, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=options.FILE, help="A page (.html), picture (.png) or mesh (.ply, .vtp)."
)
@click.option("--terminal", is_flag=True, help="Draw in the terminal, even on a desktop.")
@click.option("--window", is_flag=True, help="Open a window of Open3D, which Esc closes. It needs OpenGL.")
@click.option("--color", metavar="NAME", help="height, count, rgb, label, a feature or a statistic.")
@_one_of(
    "--classes",
    choices.CLASSES,
    "NAME",
    f"Whose names and colours the labels get: {', '.join(choices.CLASSES.choices)}. Those with -mapped "
    "are for training classes. Default: what the label map, the files and the labels suggest.",
)
@_one_of("--up", choices.UP, "AXIS", "y for objects that are stored with y up. Default: z.")
@click.option(
    "--slice",
    type=float,
    metavar="Z",
    help="The height of an occupancy grid's slice. Default: the freest layer.",
)
@_one_of(
    "--hide",
    choices.PART,
    "PART",
    f"Leave out a part of an occupancy grid: {', '.join(choices.PART.choices)}. It may be repeated.",
    multiple=True,
)
@click.option("--join", is_flag=True, help="Show a recording as one cloud in a page, instead of playing it.")
@options.boxes_option
@options.flags_of(VOXELIZE, without=choices.UNSEEN)
@_one_of(
    "--order", choices.ORDER, "NAME", "A dense grid's axes: zyx, xyz. Default: zyx, or a benchmark's xyz."
)
@click.option(
    "--empty",
    type=float,
    metavar="VALUE",
    help="What a dense grid's empty cells hold. Default: 0, or Occ3D's 17.",
)
@click.option(
    "--threshold",
    type=float,
    metavar="VALUE",
    help="Draw a dense grid's cells above it. Default: 0.5 for probabilities.",
)
@options.overwrite_option
@options.quiet_option
def command(paths: tuple[str, ...], output: str | None, **flags: Any) -> None:
    """Look at a result, an occupancy grid, a model's dense grid, a cloud, a mesh, a recording or a folder.

    With no -o, a desktop opens the browser and any other machine draws in the terminal. A cloud is
    voxelized first, and its dropped points show by cause. Two files are shown side by side.

    \b
    Examples:
      voxcli view scan.bin --preset kitti-pointpillars --hard -o view.html
      voxcli view prediction.npy labels.npz -o both.png
      voxcli view sequences/00 --poses auto --frames :100 -o drive.html
      voxcli view results/ -o sheet.png
    """
    from voxcli.cli.tables import print_line
    from voxcli.view.showing import Host, show

    host = Host(print_warnings, lambda text: print_line(text, "bold"), lambda: stream_progress("frame"))
    if (told := show(paths, output, flags, host)) and not is_quiet():
        click.echo(printable(told))
