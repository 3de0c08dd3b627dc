"""The facts of reports, as the terminal shows them. rich is slow to import, and so only tables use it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import click

from voxcli.cli.timings import print_timings
from voxcli.options.table import CAUSES
from voxcli.support.words import counted, printable, some_of

if TYPE_CHECKING:
    from rich.console import Console

_WIDER_THAN_ANY = 10_000
MOST_GROUPS = 10


def console() -> Console:
    """Markup is off, because file and field names are text."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def print_line(text: str, style: Literal["", "bold", "dim"] = "") -> None:
    click.secho(printable(text), bold=style == "bold" or None, dim=style == "dim" or None)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = (), wraps: bool = True
) -> None:
    """The columns at the positions in `numeric` are aligned right. Long cells wrap if `wraps`."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if position in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    screen = console()
    if not wraps:
        screen.width = _WIDER_THAN_ANY
    screen.print(table)


def format_dropped(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {CAUSES[cause]}" for cause, count in dropped.items() if count) or "none"


def format_grid(grid: Mapping[str, Any]) -> str:
    cells = " x ".join(map(str, grid["shape"]))
    size = " x ".join(f"{edge:g}" for edge in grid["voxel_size"])
    axes = ", ".join(grid.get("axes", "xyz"))
    return f"{cells} cells of {size} ({axes}){'' if grid['range'] else ', fitted'}"


def print_facts(facts: Mapping[str, object]) -> None:
    width = max(map(len, facts), default=0)
    for name, fact in facts.items():
        click.echo(click.style(f"{name:{width}}  ", dim=True) + printable(fact))


def print_groups(groups: Sequence[Mapping[str, Any]], ways: Sequence[str]) -> None:
    """Files by their fields and scales, and the ways to make them alike."""
    for group in groups[:MOST_GROUPS]:
        scales = "".join(f"; {kind} from 0 to {scale}" for kind, scale in group["scales"].items())
        print_line(f"  {counted(group['files'], 'file')}, such as {group['example']}")
        print_line(f"    {some_of(group['fields'], 20) or 'no field'}{scales}")
    print_end_of_groups(len(groups), ways)


def print_end_of_groups(groups: int, ways: Sequence[str]) -> None:
    if groups > MOST_GROUPS:
        print_line(f"and {counted(groups - MOST_GROUPS, 'more group')}, which --json lists")
    if ways:
        print_line(f"To make them alike, {'; and '.join(ways)}")


def places_of(report: Mapping[str, Any]) -> dict[str, str]:
    """The steps that ran in each of a backend's places, if it has several."""
    ran_in = report.get("ran_in", {})
    places = dict.fromkeys(place for own in ran_in.values() for place in own)
    return {f"in {place}": ", ".join(step for step in ran_in if place in ran_in[step]) for place in places}


def format_backend(report: Mapping[str, Any]) -> str:
    """As in "cpu (avx2)", "numpy" and "torch on cuda:0", and then the precision if the report has one."""
    name, device = report["backend"], report["device"]
    if device.partition(" ")[0] == "cpu" and name in ("cpu", "numpy"):
        name += device.removeprefix("cpu")
    else:
        name += f" on {device}"
    return f"{name}, in {report['dtype']}" if "dtype" in report else name


def describe_voxels(facts: Mapping[str, Any]) -> dict[str, str]:
    """What the arrays mean, from a report or from a result's `meta`."""
    grid, fields = facts["grid"], ", ".join(facts["fields"]) or "no field"
    axes = dict(zip("xyz", grid.get("axes", "xyz"), strict=True))
    corner = (
        low + cells * edge
        for low, cells, edge in zip(grid["origin"], grid["offset"], grid["voxel_size"], strict=True)
    )
    start = ", ".join(f"{axis} = {value:.10g}" for axis, value in zip(axes.values(), corner, strict=True))
    order = ", ".join(axes[axis] for axis in facts["order"])
    place = "the centre of cell 0" if facts.get("rounding") == "nearest" else "the grid's corner"
    return {
        **_describe_mesh(facts),
        "grid": format_grid(grid),
        "coords": f"{order} cells, counted from {place} at {start}",
        "features": f"{fields}; reduce: {facts['reduce']}" if facts["reduce"] else fields,
    }


def _describe_mesh(facts: Mapping[str, Any]) -> dict[str, str]:
    if (counts := facts.get("mesh_counts")) is None:
        return {}
    filled = f"; {counted(counts['filled_voxels'], 'voxel')} filled" * (facts.get("mesh") == "solid")
    return {
        "mesh": f"{counted(counts['triangles'], 'triangle')}, each a point in every cell it touches{filled}"
    }


def describe_trajectory(report: Mapping[str, Any]) -> dict[str, str]:
    """How the scans got their poses, if they have any."""
    if (facts := report.get("trajectory")) is None:
        return {}
    without, speed = len(facts["scans_without_pose"]), facts["top_speed"]
    top_speed = "not known" if speed is None else f"{speed:,.1f} m/s"
    return {
        "poses": f"{facts['poses']}, for {counted(facts['scans'], 'scan')}"
        + f", with {without:,} left without" * bool(without),
        "matched": facts["matched"],
        "route": "; ".join(map(_shortened, facts["frames"][:4])) or "none",
        "path": f"{facts['path_length']:,.1f} m long, top speed {top_speed}",
    }


def _shortened(route: str) -> str:
    frames = route.split(" > ")
    return (
        route if len(frames) <= 12 else " > ".join([*frames[:5], f"{len(frames) - 10:,} more", *frames[-5:]])
    )


def print_report(report: Mapping[str, Any], own: Mapping[str, object]) -> None:
    """The report of `voxelize` or `downsample`, with the command's `own` facts."""
    from voxcli.support.machine import format_bytes

    print_line(
        f"{counted(report['points'], 'point')}, {report['points_kept']:,} kept, "
        f"{counted(report['voxels'], 'voxel')}, "
        f"at most {counted(report['most_points_in_a_voxel'], 'point')} in one",
        "bold",
    )
    peak = report["peak_memory_bytes"]
    facts = {"dropped": format_dropped(report["dropped"]), **describe_trajectory(report), **own}
    if tiles := report.get("tiles"):
        repeats = f", without {counted(tiles['repeated_points'], 'repeated point')}"
        read = f"{tiles['read']:,} of {len(report['inputs']):,} read as one survey"
        facts = {"tiles": read + repeats * bool(tiles["repeated_points"]), **facts}
    if report["crs"]:
        facts["unit"] = f"{report['unit'] or 'not stated'} ({report['crs']})"
    facts.update(backend=format_backend(report), **places_of(report))
    facts["peak memory"] = "unknown" if peak is None else format_bytes(peak)
    if report["streamed"]:
        facts["streamed"] = f"yes, {format_bytes(report['spilled_bytes'])} spilled"
    print_facts({**facts, "output": report["output"] or "none written (give -o)"})
    print_timings(report["seconds"], report["points"], reduce=report.get("reduce"))
