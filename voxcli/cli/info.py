"""`voxcli info`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command, show
from voxcli.options.table import GROUPS
from voxcli.support.words import some_of

_FLAGS = [option.name for heading in ("Recordings", "Reading") for option in GROUPS[heading]]


@click.command("info", cls=Command)
@click.argument("path", metavar="FILE", type=options.FILE)
@options.flags(*_FLAGS)
@options.json_option
def command(path: str, as_json: bool, **flags: Any) -> None:
    """Show what a cloud, a bag, a dataset folder or a result holds.

    \b
    Example:
      voxcli info scan.ply
    """
    from voxcli.tools.info import facts_of

    show(facts_of(path, flags), as_json, _print_facts)


def _print_facts(facts: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, describe_voxels, print_facts, print_table
    from voxcli.grid import format_numbers
    from voxcli.io.crs import from_text

    lines = {"file": facts["file"], "format": facts["format"]}
    if "frames" in facts:
        _print_recording(lines, facts)
        if "points" not in facts:
            return
        lines = {"scan": facts["scan"]}
    lines.update({key: f"{facts[key]:,}" for key in ("scans", "points") if key in facts})
    if "arrays" in facts:
        if facts["format"] == "occupancy":
            from voxcli.cli.occupancy import describe

            print_facts({**lines, "layout": facts["layout"], **describe(facts)})
        else:
            packed = {"packed": "the file has packed_points in place of features and voxels"}
            lines.update({"voxels": f"{facts['voxels']:,}", **describe_voxels(facts)})
            if facts.get("crs") and (system := from_text(facts["crs"])):
                lines["unit"] = f"{system.unit or 'not stated'} ({system.name})"
            print_facts(lines | packed if facts.get("packed") else lines)
        print_table(
            ("array", "type", "shape"), [(name, *one.values()) for name, one in facts["arrays"].items()]
        )
        return
    lines.update({} if "frames" in facts else describe_trajectory(facts))
    lines["finite"] = f"{facts['finite_points']:,}"
    lines.update({end: format_numbers(corner) for end, corner in (facts["bounds"] or {}).items()})
    if facts["crs"]:
        lines["unit"] = f"{facts['unit'] or 'not stated'} ({facts['crs']})"
    print_facts(lines)
    print_table(("field", "type"), facts["types"].items())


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
