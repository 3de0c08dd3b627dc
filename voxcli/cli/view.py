"""`voxcli view`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_warnings, printable
from voxcli.errors import UsageError

if TYPE_CHECKING:
    from voxcli.view.scene import Scene

# Lines that the heading, the axis, the legend and the next prompt need.
_SPARE_LINES = 9


@click.command("view", cls=options.Command)
@click.argument("path", metavar="FILE", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="A page (.html), picture (.png) or mesh (.ply).")
@click.option("--terminal", is_flag=True, help="Draw in the terminal, even on a desktop.")
@click.option("--window", is_flag=True, help="Open Open3D's window.")
@click.option("--color", "colour", metavar="NAME", help="height, count, rgb, label or a feature's name.")
@options.flags(without=["order", "point_map", "no_voxels", "dense", "memory_limit"])
@options.overwrite_option
def command(
    path: str,
    output: str | None,
    terminal: bool,
    window: bool,
    colour: str | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Look at a result, a cloud, or a folder of results.

    With no -o, a desktop opens the browser and any other machine draws in the terminal. A cloud is
    voxelized first, at a size that suits it unless one is given, and its dropped points show by cause.

    \b
    Examples:
      voxcli view scan.npz
      voxcli view scan.bin --preset kitti-pointpillars --hard -o view.html
      voxcli view results/ -o sheet.png
    """
    from voxcli.io.result import is_result
    from voxcli.view import check_view_output, suffix_of, write_view
    from voxcli.view.source import holds_scans, open_scene

    if (output is not None) + terminal + window > 1:
        raise UsageError("-o, --terminal and --window each choose where to draw; give only one")
    if output is not None:
        check_view_output(output, overwrite, [path, *(one for one in flags.values() if isinstance(one, str))])
    is_sheet = os.path.isdir(path) and not holds_scans(path, flags)
    if is_sheet or is_result(path):
        options.refuse_given(
            flags, list(flags), f"{path}: holds voxels already; leave out {{}}, or view the cloud"
        )
    if is_sheet:
        from voxcli.view.sheet import write_sheet

        if output is None or suffix_of(output) != ".png":
            raise UsageError(f"{path}: is a folder, which is drawn as a contact sheet; give -o sheet.png")
        print_warnings(write_sheet(path, output, overwrite, colour))
        click.echo(printable(f"wrote {output}"))
        return
    if window:
        from voxcli.view.window import require_open3d, show

        require_open3d()

    scene, warnings = open_scene(path, flags, colour)
    print_warnings(dict.fromkeys([*warnings, *scene.notes]))
    if output is not None:
        write_view(scene, output, overwrite)
        click.echo(printable(f"wrote {output}: {scene.summary()}"))
    elif window:
        show(scene)
    elif terminal or not _open_browser(scene):
        _draw_in_terminal(scene)


def _open_browser(scene: Scene) -> bool:
    """Whether this is a desktop, and its browser took the page."""
    import tempfile
    import webbrowser
    from pathlib import Path

    from voxcli.view import write_view
    from voxcli.view.window import has_display

    if not has_display() or "SSH_CONNECTION" in os.environ:
        return False
    # The page stays, because the browser reads it after this process has ended.
    page = Path(tempfile.mkdtemp(prefix="voxcli-"), "view.html")
    write_view(scene, str(page), overwrite=False)
    if webbrowser.open(page.as_uri()):
        click.echo(printable(f"opened {page}: {scene.summary()}"))
        return True
    print_warnings([f"no browser could be started; open {page} in one"])
    return False


def _draw_in_terminal(scene: Scene) -> None:
    from voxcli.cli.tables import console, print_line
    from voxcli.view.terminal import draw

    screen = console()
    blocks = screen.color_system in ("256", "truecolor") and not (
        screen.no_color or screen.options.ascii_only
    )
    print_line(f"{scene.title}: {scene.summary()}", "bold")
    screen.print(
        *draw(scene, screen.width, max(screen.height - _SPARE_LINES, 12), blocks), sep="\n", soft_wrap=True
    )
