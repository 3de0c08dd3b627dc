"""`voxcli info`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from voxcli.cli import datasets, options
from voxcli.cli.command import Command
from voxcli.cli.reports import show
from voxcli.options.table import GROUPS
from voxcli.support.words import counted, some_of

_FLAGS = [
    option.name for heading in ("Recordings", "Tiles", "Reading") for option in GROUPS[heading] if option.help
]
_EVERYDAY = ("files_from", "poses", "scan", "topic", "format", "columns", "as_json")


@click.command("info", cls=Command, everyday=_EVERYDAY)
@datasets.input_options
@options.flags(*_FLAGS)
@options.report_options()
def command(inputs: tuple[str, ...], files_from: str | None, **flags: Any) -> int:
    """Show what a cloud, a bag, a dataset or an output holds, and a voxel size that would suit.

    INPUT is a file, a folder, a quoted glob or an fsspec URL.

    \b
    Examples:
      voxcli info scan.ply
      voxcli info dataset/
    """
    from voxcli.tools.info.facts import facts_of

    facts = facts_of(datasets.named_inputs(inputs, files_from), flags)
    datasets.print_failures(failures := facts.get("failures", ()))
    show(facts, _print_facts)
    return int(any(failure["is_named"] for failure in failures))


def _print_facts(facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, print_table

    lines = {"file": facts["file"], "format": facts["format"]}
    if "groups" in facts:
        _print_dataset(lines, facts)
        return
    if "frames" in facts:
        _print_recording(lines, facts)
        if "points" not in facts:
            return
        lines = {"scan": facts["scan"]}
    lines.update({key: f"{facts[key]:,}" for key in ("scans", "points") if key in facts})
    if "finite_points" in facts:
        lines.update({} if "frames" in facts else describe_trajectory(facts))
        lines["finite"] = f"{facts['finite_points']:,}"
    if "triangles" in facts:
        lines["mesh"] = f"{counted(facts['triangles'], 'triangle')} between these points; try --resolution 64"
    _print_contents(lines | _describe_output(facts), facts)
    if "arrays" in facts:
        click.echo()
        arrays = [(name, *one.values()) for name, one in facts["arrays"].items()]
        print_table(("array", "type", "shape"), arrays)


def _describe_output(facts: Mapping[str, Any]) -> dict[str, str]:
    from voxcli.cli.occupancy import describe
    from voxcli.cli.tables import describe_voxels, format_dropped
    from voxcli.io.crs import from_text

    if facts["format"] == "occupancy":
        return {"layout": facts["layout"], **describe(facts)}
    lines = {}
    if facts["format"] == "voxels":
        lines = {"dropped": format_dropped(facts["dropped"]), "voxels": f"{facts['voxels']:,}"}
        lines |= describe_voxels(facts)
        if facts.get("crs") and (system := from_text(facts["crs"])):
            lines["unit"] = f"{system.unit or 'not stated'} ({system.name})"
        if facts.get("packed"):
            lines["packed"] = "the file has packed_points in place of features and voxels"
    if "pixels" in facts:
        lines["size"] = f"{_lengths(facts['pixels'])} pixels of {_lengths(facts['pixel_size'])}"
    if "cells" in facts:
        size = f" of {_lengths(facts['voxel_size'])}" if "voxel_size" in facts else ""
        lines["grid"] = f"{_lengths(facts['cells'])} cells{size}"
    if facts["format"] == "octomap":
        lines["voxel size"] = f"{facts['voxel_size']:g}"
    if states := [f"{facts[state]:,} {state}" for state in ("occupied", "free", "unknown") if state in facts]:
        lines["pixels" if "pixels" in facts else "voxels"] = ", ".join(states)
    return lines


def _lengths(lengths: Sequence[float]) -> str:
    return " x ".join(f"{float(length):.7g}" for length in lengths)


def _number(value: float) -> str:
    """A large one keeps the digits that tell a survey's coordinates, or times, apart."""
    if isinstance(value, int):
        return str(value)
    return f"{value:.3f}" if 1e4 < abs(value) < 1e15 else f"{value:.7g}"


def _print_contents(lines: dict[str, str], facts: Mapping[str, Any]) -> None:
    """`lines`, and then the space and the fields of a file or a group of files."""
    import shlex

    from voxcli.cli.tables import print_facts, print_table
    from voxcli.grid import format_numbers

    if "likely_columns" in facts:
        lines["layout"] = f"likely --columns {shlex.quote(facts['likely_columns'])}"
    if facts.get("bounds"):
        lines.update({end: format_numbers(corner) for end, corner in facts["bounds"].items()})
        lines["extent"] = _lengths(facts["extent"])
    if facts.get("crs") and "unit" in facts:
        lines["unit"] = f"{facts['unit'] or 'not stated'} ({facts['crs']})"
    if facts.get("spacing"):
        lines["spacing"] = f"{facts['spacing']:.3g}, the median distance to the nearest point"
        lines["voxel size"] = f"try --voxel-size {facts['suggested_voxel_size']:g}"
    print_facts(lines)
    if facts.get("types"):
        rows = [
            (name, kind, *map(_number, facts["ranges"][name] or ()), "", "")[:4]
            for name, kind in facts["types"].items()
        ]
        heading = f"feature ({facts['reduce']})" if facts.get("reduce") else "field"
        print_table((heading, "type", "min", "max"), rows, numeric=(2, 3))


def _describe_survey(facts: Mapping[str, Any]) -> dict[str, str]:
    if "tiles" not in facts:
        return {}
    points, stored = facts["points"], f"{facts['stored_points']:,}"
    if points is None:
        stored += " stored, of which the overlapping tiles may repeat some"
    elif points != facts["stored_points"]:
        stored = f"{points:,}, and {facts['stored_points'] - points:,} more that are repeated"
    return {"format": f"survey of {counted(facts['tiles'], 'tile')}", "points": stored}


def _print_dataset(lines: dict[str, str], facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import MOST_GROUPS, print_end_of_groups, print_line

    lines["files"] = f"{facts['files']:,}"
    if facts["files_read"] < facts["files"]:
        lines["files"] += f", of which {facts['files_read']:,} were read for what follows"
    if facts.get("failed"):
        lines["failed"] = f"{counted(facts['failed'], 'input')}, as the manifest tells"
    if facts["failures"]:
        lines["unreadable"] = f"{len(facts['failures']):,}"
    if "frames" in facts:
        _print_recording(lines, facts)
    else:
        _print_contents(lines | _describe_survey(facts), facts)
        print_line("")
    for group in facts["groups"][:MOST_GROUPS]:
        noun = "result" if group["format"] == "voxels" else f"{group['format']} file"
        print_line(f"{counted(group['files'], noun)}, such as {group['example']}", "bold")
        own = {
            key: " to ".join(f"{end:,}" for end in sorted({*group[key]}))
            for key in ("frames", "points", "voxels")
            if key in group
        }
        if "cloud_topics" in group:
            own["topics"] = some_of(group["cloud_topics"])
        if "voxel_sizes" in group:
            own["voxel size"] = some_of(list(map(_lengths, group["voxel_sizes"])), 3)
        _print_contents(own, group)
        print_line("")
    print_end_of_groups(len(facts["groups"]), facts["to_make_alike"])


def _print_recording(lines: dict[str, str], facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, print_facts, print_line, print_table

    lines["frames"] = f"{facts['frames']:,}"
    if facts["duration"] is not None:
        lines["duration"] = f"{facts['duration']:,.3f} s"
    lines.update({key: facts[key] for key in ("poses", "labels") if facts.get(key)})
    lines.update(describe_trajectory(facts))
    if facts.get("coordinate_frames"):
        lines["tf frames"] = some_of(facts["coordinate_frames"], 40)
    print_facts(lines)
    if "topics" in facts:
        print_table(
            ("topic", "type", "messages"),
            [tuple(topic.values()) for topic in facts["topics"]],
            numeric=(2,),
            wraps=False,
        )
    print_line("")
