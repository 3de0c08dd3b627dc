"""`voxcli view`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.messages import print_warnings, printable
from voxcli.cli.progress import stream_progress
from voxcli.errors import UsageError
from voxcli.options.table import VOXELIZE, given_flags
from voxcli.support.words import counted
from voxcli.warning import OutputWarning, UsageWarning, VoxcliWarning

if TYPE_CHECKING:
    from voxcli.view.scene import Look, Scene
    from voxcli.view.series import Frame

_EVERYDAY = (
    "output",
    "terminal",
    "colour",
    "height",
    "voxel_size",
    "resolution",
    "preset",
    "hard",
    "poses",
    "boxes",
    "frames",
    "overwrite",
)
_CLASSES = ("semantickitti", "semantickitti-mapped", "nuscenes", "nuscenes-mapped", "none")
_PARTS = ("occupied", "free", "unknown", "path")
# Lines that the heading, the axis, the legend and the next prompt need.
_SPARE_LINES = 9


@click.command("view", cls=Command, everyday=_EVERYDAY)
@click.argument("path", metavar="FILE", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="A page (.html), picture (.png) or mesh (.ply).")
@click.option("--terminal", is_flag=True, help="Draw in the terminal, even on a desktop.")
@click.option("--window", is_flag=True, help="Open Open3D's window.")
@click.option("--color", "colour", metavar="NAME", help="height, count, rgb, label or a feature's name.")
@click.option(
    "--classes", type=options.choice(_CLASSES), metavar="NAME", help=f"Whose labels: {', '.join(_CLASSES)}."
)
@click.option("--slice", "height", type=float, metavar="Z", help="The height of an occupancy grid's slice.")
@click.option("--hide", type=options.choice(_PARTS), multiple=True, help="Leave this out; may be repeated.")
@click.option("--up", type=options.choice(("y", "z")), default="z", metavar="AXIS", help="y or z.")
@click.option("--join", is_flag=True, help="Show a recording as one cloud in a page, instead of playing it.")
@options.boxes_option
@options.flags_of(
    VOXELIZE, without=["order", "point_map", "no_voxels", "packed", "dense", "fill", "memory_limit"]
)
@options.overwrite_option
def command(
    path: str,
    output: str | None,
    terminal: bool,
    window: bool,
    colour: str | None,
    classes: str | None,
    height: float | None,
    hide: tuple[str, ...],
    up: str,
    join: bool,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Look at a result, an occupancy grid, a cloud, a mesh, a recording or a folder of results.

    With no -o, a desktop opens the browser and any other machine draws in the terminal. A cloud is
    voxelized first, at a size that suits it unless one is given, and its dropped points show by cause.
    In a page, a recording or a folder plays frame by frame.

    \b
    Examples:
      voxcli view scan.npz
      voxcli view scan.bin --preset kitti-pointpillars --hard -o view.html
      voxcli view sequences/00 --poses auto --frames :100 -o drive.html
      voxcli view grid.npz --slice 0.5 -o grid.png
      voxcli view results/ -o sheet.png
    """
    from voxcli.io.formats import is_bag
    from voxcli.view import page, playing
    from voxcli.view.classes import named
    from voxcli.view.scene import Look, check_look
    from voxcli.view.source import is_stored, open_scene, results_in
    from voxcli.view.writing import check_view_output, suffix_of, write_view

    if (output is not None) + terminal + window > 1:
        raise UsageError("-o, --terminal and --window each choose where to draw; give only one")
    if output is not None:
        check_view_output(output, overwrite, [path, *(one for one in flags.values() if isinstance(one, str))])
    look = Look(colour, named(classes) if classes else None, height, frozenset(hide), up)
    if output is not None:
        to_page = suffix_of(output) == ".html"
    else:
        from voxcli.view.browser import is_desktop

        to_page = not (terminal or window) and is_desktop()
    results = results_in(path, flags)
    if results or is_stored(path, flags):
        names = [name for name in flags if not (results and name == "frames")]
        if given := given_flags(flags, names):
            raise click.UsageError(f"{path}: holds voxels already; leave out {given}, or view the cloud")
    if join and (results or not (os.path.isdir(path) or is_bag(path))):
        raise UsageError(f"{path}: is not a recording, so there is nothing to join; leave --join out")
    if results and not to_page:
        _write_sheet(path, results, output, overwrite, look, flags)
        return
    is_one_cloud = join or flags["tiles"] or flags["scan"] is not None
    if to_page and not is_one_cloud and (os.path.isdir(path) or is_bag(path)):
        with stream_progress("frame") as progress:
            if results:
                frames, warnings = (
                    playing.of_results(path, results, flags, look, progress),
                    list[VoxcliWarning](),
                )
            else:
                frames, warnings = playing.of_recording(path, flags, look, progress)
        if frames:
            _play(path, frames, warnings, output, overwrite, look)
            return
    if window:
        from voxcli.view.window import require_open3d, show

        require_open3d()

    scene, warnings, files_read = open_scene(path, flags, look)
    if output is not None:
        check_view_output(output, overwrite, files_read)
    check_look(path, look, [scene])
    if flags["boxes"] and not (to_page or (output and suffix_of(output) == ".png")):
        cause = "--boxes is not used: only a page and a picture show them"
        warnings.append(UsageWarning("unused-boxes", cause, "give -o view.html"))
    print_warnings(dict.fromkeys([*warnings, *scene.notes]))
    if output is not None:
        print_warnings(write_view(scene, output, overwrite))
        click.echo(printable(f"wrote {output}: {scene.summary}"))
    elif window:
        show(scene)
    elif not (to_page and _open_browser(lambda file: page.write(scene, file), scene.summary)):
        _draw_in_terminal(scene)


def _write_sheet(
    folder: str, results: Sequence[str], output: str | None, overwrite: bool, look: Look, flags: Any
) -> None:
    from voxcli.view.sheet import write_sheet
    from voxcli.view.writing import suffix_of

    if output is None or suffix_of(output) != ".png":
        raise UsageError(f"{folder}: is a folder of results; give -o frames.html or -o sheet.png")
    print_warnings(write_sheet(folder, results, output, overwrite, look, flags))
    click.echo(printable(f"wrote {output}"))


def _play(
    path: str,
    frames: Sequence[Frame],
    warnings: Sequence[VoxcliWarning],
    output: str | None,
    overwrite: bool,
    look: Look,
) -> None:
    from voxcli.io.atomic import atomic_write
    from voxcli.view.page import write_frames
    from voxcli.view.playing import warnings_about

    def write(file: BinaryIO) -> None:
        write_frames(os.path.basename(os.path.abspath(path)), frames, file)

    print_warnings([*warnings, *warnings_about(frames)])
    summary = f"{counted(len(frames), 'frame')}, {sum(bool(frame.odd) for frame in frames):,} odd"
    if output is None:
        _open_browser(write, summary)
        return
    with atomic_write(output, overwrite) as file:
        write(file)
    click.echo(printable(f"wrote {output}: {summary}"))


def _open_browser(write: Callable[[BinaryIO], None], summary: str) -> bool:
    """Whether a browser took the page."""
    from voxcli.view.browser import open_page

    page, is_open = open_page(write)
    if is_open:
        click.echo(printable(f"opened {page}: {summary}"))
        return True
    print_warnings([OutputWarning("no-browser", "no browser could be started", f"open {page} in one")])
    return False


def _draw_in_terminal(scene: Scene) -> None:
    from voxcli.cli.tables import console, print_line
    from voxcli.view.terminal import draw

    screen = console()
    blocks = screen.color_system in ("256", "truecolor") and not (
        screen.no_color or screen.options.ascii_only
    )
    print_line(f"{scene.title}: {scene.summary}", "bold")
    screen.print(
        *draw(scene, screen.width, max(screen.height - _SPARE_LINES, 12), blocks), sep="\n", soft_wrap=True
    )
