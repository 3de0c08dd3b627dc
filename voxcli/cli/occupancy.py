"""`voxcli occupancy`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings
from voxcli.cli.progress import stream_progress


@click.command("occupancy", cls=options.Command)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)
@click.option(
    "-o", "--output", type=options.FILE, help="The .npz, or SemanticKITTI's .bin. Without it, only report."
)
@options.flags(
    *("Grid", "Occupancy", "Labels", "Steps", "Sequences", "Reading", "backend", "threads"),
    without=["shuffle"],
)
@options.json_option
@options.overwrite_option
def command(
    inputs: tuple[str, ...], output: str | None, as_json: bool, overwrite: bool, **flags: Any
) -> None:
    """Mark each voxel occupied, free or unknown.

    A voxel is free if a beam crossed it and it holds no point. Each input is a scan with its own sensor.

    \b
    Examples:
      voxcli occupancy scan.bin --voxel-size 0.2 --range 0,-25.6,-2,51.2,25.6,4.4 -o grid.npz
      voxcli occupancy sequences/00 --poses auto --voxel-size 0.4 --free-seen-through 0.5 -o map.npz
      voxcli occupancy sequences/00 --scan 0 --preset semantickitti-ssc -o voxels/000000.bin
    """
    from voxcli.operations.occupancy.operation import occupancy_files
    from voxcli.settings.resolve import resolve
    from voxcli.sources.samples import find_scans

    scans, settings = find_scans(inputs, resolve(flags))
    with stream_progress("scans") as progress:
        report = occupancy_files(scans, output, settings, overwrite, progress)
    print_warnings(report["warnings"])
    (print_json if as_json else _print_report)(report)


def describe(facts: Mapping[str, Any]) -> dict[str, str]:
    """The lines that `info` shows too."""
    from voxcli.cli.tables import format_grid

    states = ", ".join(f"{facts[state]:,} {state}" for state in ("occupied", "free", "unknown"))
    lines = {"voxels": states, "grid": format_grid({**facts["grid"], "range": True})}
    if facts.get("freed"):
        lines["freed"] = f"{facts['freed']:,} voxels that were mostly seen through"
    return lines


def _print_report(report: Mapping[str, Any]) -> None:
    from voxcli.cli.tables import format_dropped, print_facts, print_line, print_stages

    scans = f"{report['scans']:,} scan{'s' * (report['scans'] != 1)}"
    print_line(f"{report['points']:,} points of {scans}, {report['points_kept']:,} in the grid", "bold")
    print_facts(
        {
            **describe(report),
            "dropped": format_dropped(report["dropped"]),
            "backend": f"{report['backend']} on {report['device']}, in {report['dtype']}",
            "output": ", ".join(report["files"]) or "none written (give -o)",
        }
    )
    print_line("")
    print_stages(report["seconds"], report["points"])
