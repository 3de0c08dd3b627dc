"""`voxcli op`."""

from __future__ import annotations

import math
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command, started
from voxcli.cli.reports import show
from voxcli.options.table import OPTIONS, SCATTER_MODES


@click.group("op")
def command() -> None:
    """Run one of the five operators on .npy arrays, and time it.

    \b
    Example:
      voxcli op trunc values.npy -o whole.npy
    """


command.command_class = Command

_common_options = options.all_of(
    click.option("-o", "--output", type=options.FILE, help="The .npy to write. Without it, only report."),
    options.flag(OPTIONS["backend"], default="auto"),
    options.flags("device"),
    options.report_options(options.overwrite_option),
)


def _run(name: str, files: dict[str, str], settings: dict[str, Any], **flags: Any) -> None:
    from voxcli.tools.operator_files import run_operator

    show(run_operator(name, files, settings, started=started(), **flags), _print_report, is_timed=True)


def _print_report(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import format_backend, places_of, print_facts
    from voxcli.cli.timings import print_timings

    arrays = {**report["inputs"], "output": report["output"]}
    facts = {
        role: f"{array['dtype']} {array['shape']}, {array['path'] or 'not written (give -o)'}"
        for role, array in arrays.items()
    }
    print_facts({**facts, "backend": format_backend(report), **places_of(report)})
    print_timings(report["seconds"], max(math.prod(array["shape"]) for array in arrays.values()), "values")


@command.command("dynamic-voxelize")
@click.argument("points", type=options.FILE)
@options.flag(OPTIONS["voxel_size"], required=True)
@options.flags("range", "origin")
@_common_options
def dynamic_voxelize(points: str, voxel_size: Any, range: Any, origin: Any, **flags: Any) -> None:
    """Give each point its z, y, x cell, or -1, -1, -1.

    \b
    Example:
      voxcli op dynamic-voxelize points.npy --voxel-size 0.1 --range 0,-40,-3,70.4,40,1 -o cells.npy
    """
    from voxcli.grid import Grid

    _run("dynamic_voxelize", {"points": points}, {"grid": Grid(voxel_size, range, origin)}, **flags)


@command.command("scatter-sum")
@click.argument("features", type=options.FILE)
@click.argument("starts", type=options.FILE)
@click.argument("order", type=options.FILE)
@_common_options
def scatter_sum(features: str, starts: str, order: str, **flags: Any) -> None:
    """Add up groups of rows, each in its order.

    ORDER lists rows of FEATURES group by group, and STARTS says where in ORDER each group begins.

    \b
    Example:
      voxcli op scatter-sum features.npy starts.npy order.npy -o sums.npy
    """
    _run("scatter_sum", {"features": features, "starts": starts, "order": order}, {}, **flags)


def number(text: str) -> float:
    """A float would lose the digits of a large integer."""
    return int(text) if text.lstrip("+-").isdecimal() and text.strip("-0") else float(text)


@command.command("scatter")
@click.argument("target", type=options.FILE)
@click.argument("index", type=options.FILE)
@click.argument("source", required=False, type=options.FILE)
@click.option("--value", type=number, metavar="NUMBER", help="One number to write, instead of SOURCE.")
@click.option("--axis", type=int, default=0, show_default=True, help="The axis that INDEX counts along.")
@click.option(
    "--mode",
    type=options.choice(SCATTER_MODES),
    default="replace",
    show_default=True,
    help="How a value meets the one that is there.",
)
@_common_options
def scatter(
    target: str, index: str, source: str | None, value: float | None, axis: int, mode: str, **flags: Any
) -> None:
    """Write SOURCE into a copy of TARGET at INDEX.

    \b
    Examples:
      voxcli op scatter target.npy index.npy source.npy --axis 1 --mode add -o out.npy
      voxcli op scatter target.npy index.npy --value 0.5 --mode multiply -o out.npy
    """
    if (source is None) == (value is None):
        raise click.UsageError("give either a SOURCE file or --value")
    files, settings = {"target": target, "index": index}, {"axis": axis, "mode": mode}
    if source is None:
        _run("scatter", files, {**settings, "source": value}, **flags)
    else:
        _run("scatter", {**files, "source": source}, settings, **flags)


@command.command("sum")
@click.argument("x", type=options.FILE)
@_common_options
def sum_last_axis(x: str, **flags: Any) -> None:
    """Sum float32 or float16 over the last axis.

    \b
    Example:
      voxcli op sum values.npy -o sums.npy
    """
    _run("sum_last_axis", {"x": x}, {}, **flags)


@command.command("trunc")
@click.argument("x", type=options.FILE)
@_common_options
def trunc(x: str, **flags: Any) -> None:
    """Round toward zero.

    \b
    Example:
      voxcli op trunc values.npy -o whole.npy
    """
    _run("trunc", {"x": x}, {}, **flags)
