"""Reports as the terminal shows them. A job's does without rich, whose import outlasts a scan's work."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import click

from voxcli.cli.messages import printable
from voxcli.options import CAUSES

if TYPE_CHECKING:
    from rich.console import Console


def console() -> Console:
    """Markup is off, because file and field names are text."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def print_line(text: str, style: Literal["", "bold", "dim"] = "") -> None:
    click.secho(printable(text), bold=style == "bold" or None, dim=style == "dim" or None)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()
) -> None:
    """The columns at the positions in `numeric` are aligned right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if position in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console().print(table)


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_rate(count: float, seconds: float) -> str:
    return f"{count / seconds / 1e6:,.1f} M" if seconds > 0 else "-"


def print_stages(seconds: Mapping[str, float], count: int, unit: str = "points") -> None:
    total = seconds["total"] or 1
    rows = [
        (stage, format_seconds(spent), f"{spent / total:.0%}", format_rate(count, spent))
        for stage, spent in seconds.items()
    ]
    rows.insert(0, ("stage", "time", "share", f"{unit}/s"))
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    heading, *lines = ("   ".join([name.ljust(first), *map(str.rjust, rest, others)]) for name, *rest in rows)
    rule = "─" if "utf" in str(getattr(sys.stdout, "encoding", "")).lower() else "-"
    click.echo("\n".join([click.style(heading, bold=True), rule * len(heading), *lines]))


def format_dropped(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {CAUSES[cause]}" for cause, count in dropped.items() if count) or "none"


def format_grid(grid: Mapping[str, Any]) -> str:
    cells = " x ".join(map(str, grid["shape"]))
    size = " x ".join(f"{edge:g}" for edge in grid["voxel_size"])
    axes = ", ".join(grid.get("axes", "xyz"))
    return f"{cells} cells of {size} ({axes}){'' if grid['range'] else ', fitted'}"


def print_facts(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts))
    for name, fact in facts.items():
        click.echo(click.style(f"{name:{width}}  ", dim=True) + printable(fact))


def places_of(report: Mapping[str, Any]) -> dict[str, str]:
    """The steps that ran in each of a backend's places, if it has several."""
    ran_in = report.get("ran_in", {})
    places = dict.fromkeys(place for own in ran_in.values() for place in own)
    return {f"in {place}": ", ".join(step for step in ran_in if place in ran_in[step]) for place in places}


def print_report(report: Mapping[str, Any], extra: Mapping[str, object] | None = None) -> None:
    """The report of a command that voxelizes, with any `extra` facts of its own."""
    from voxcli.support.machine import format_bytes

    print_line(
        f"{report['points']:,} points, {report['points_kept']:,} kept, {report['voxels']:,} voxels, "
        f"at most {report['most_points_in_a_voxel']:,} points in one",
        "bold",
    )
    peak = report["peak_memory_bytes"]
    facts = {
        "dropped": format_dropped(report["dropped"]),
        "grid": format_grid(report["grid"]),
        "fields": ", ".join(report["fields"]),
        **({"unit": f"{report['unit'] or 'not stated'} ({report['crs']})"} if report["crs"] else {}),
        **(extra or {}),
        "backend": f"{report['backend']} on {report['device']}, in {report['dtype']}",
        **places_of(report),
        "peak memory": "unknown" if peak is None else format_bytes(peak),
        **(
            {"streamed": f"yes, {format_bytes(report['spilled_bytes'])} spilled"}
            if report["streamed"]
            else {}
        ),
        "output": report["output"] or "none written (give -o)",
    }
    print_facts(facts)
    print_line("")
    print_stages(report["seconds"], report["points"])
