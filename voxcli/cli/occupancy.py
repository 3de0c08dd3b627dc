"""`voxcli occupancy`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.jobs import inputs_argument, prepare_job
from voxcli.cli.reports import show
from voxcli.options.table import OCCUPANCY
from voxcli.support.words import counted

_EVERYDAY = (
    "output",
    "voxel_size",
    "range",
    "poses",
    "sensor",
    "max_range",
    "deskew",
    "drop_moving",
    "heights",
    "preset",
    "scan",
    "labels",
    "as_json",
    "overwrite",
)


@click.command("occupancy", cls=Command, everyday=_EVERYDAY)
@inputs_argument
@click.option(
    "-o", "--output", type=options.FILE, help="An .npz, OctoMap's .bt, Nav2's .yaml or SemanticKITTI's .bin."
)
@options.flags_of(OCCUPANCY)
@options.report_options(options.overwrite_option)
def command(inputs: tuple[str, ...], output: str | None, overwrite: bool, **flags: Any) -> None:
    """Mark each voxel occupied, free or unknown.

    A voxel is free if a beam crossed it and it holds no point. Each input is a scan with its own sensor.

    \b
    Examples:
      voxcli occupancy scan.bin --voxel-size 0.2 --max-range 50 -o grid.npz
      voxcli occupancy drive --poses auto --drop-moving --voxel-size 0.2 -o a.bt
      voxcli occupancy 00 --scan 0 --preset semantickitti-ssc -o 000000.bin
    """
    show(
        prepare_job(OCCUPANCY, inputs, flags).run(output, overwrite, "scan").report,
        _print_report,
        is_timed=True,
    )


def describe(facts: Mapping[str, Any]) -> dict[str, str]:
    """The lines that `info` shows too."""
    from voxcli.cli.tables import format_grid

    states = ", ".join(f"{facts[state]:,} {state}" for state in ("occupied", "free", "unknown"))
    lines = {"voxels": states, "grid": format_grid({**facts["grid"], "range": True})}
    if facts.get("freed"):  # a stored grid of a release that had --free-seen-through
        lines["freed"] = f"{facts['freed']:,} voxels that were mostly seen through"
    return lines


def _print_report(report: Mapping[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, format_backend, format_dropped, print_facts, print_line
    from voxcli.cli.timings import print_timings

    points, scans = counted(report["points"], "point"), counted(report["scans"], "scan")
    print_line(f"{points} of {scans}, {report['points_kept']:,} in the grid", "bold")
    print_facts(
        {
            **describe(report),
            "dropped": format_dropped(report["dropped"]),
            **describe_trajectory(report),
            "backend": format_backend(report),
            "output": ", ".join(report["files"]) or "none written (give -o)",
        }
    )
    print_timings(report["seconds"], report["points"])
