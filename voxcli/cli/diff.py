"""`voxcli diff`."""

from __future__ import annotations

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.messages import print_error, print_json, printable
from voxcli.errors import DataError


@click.command("diff", cls=Command)
@click.argument("a", type=options.FILE)
@click.argument("b", type=options.FILE)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0,
    help="Let floats differ by this much, absolute plus relative.",
)
@options.json_option
def command(a: str, b: str, tolerance: float, as_json: bool) -> int:
    """Tell whether two results agree, and where not.

    The exit status is 0 if they agree, 1 if they differ and 2 if one is unreadable.

    \b
    Example:
      voxcli diff cpu.npz npu.npz --tolerance 1e-5
    """
    from voxcli.results import open_result
    from voxcli.tools.comparison import differences
    from voxcli.voxels import Voxels

    try:
        first, second = open_result(a), open_result(b)
    except DataError as error:
        print_error(str(error))
        return 2
    found = differences(first, second, tolerance)
    voxels = len(first) if isinstance(first, Voxels) else first.state.size
    if as_json:
        print_json({"equal": not found, "differences": found})
    else:
        for line in (
            [f"{a} (A) and {b} (B) differ", *found] if found else [f"the results agree: {voxels:,} voxels"]
        ):
            click.echo(printable(line))
    return 1 if found else 0
