"""`voxcli bench`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_json, print_warnings


@click.command("bench", cls=options.Command)
@click.argument("source", metavar="[INPUT]", required=False, type=options.FILE)
@click.option(
    "--repeats", type=click.IntRange(min=1), default=9, show_default=True, help="Timed runs of each backend."
)
@options.flags(without=["Labels", "Sequences", "Model input", "label_map", "memory_limit"])
@options.json_option
def command(source: str | None, repeats: int, as_json: bool, **flags: Any) -> None:
    """Time the available backends on one cloud, in memory.

    With no INPUT the cloud is a simulated scan, and with no grid the voxel size is 0.1.

    \b
    Example:
      voxcli bench scan.bin --preset kitti-second --threads 1
    """
    from voxcli import backends
    from voxcli.io import read_clouds
    from voxcli.settings.resolve import resolve
    from voxcli.tools.bench import simulated_scan, time_backends

    if not any(flags[name] for name in ("voxel_size", "preset", "config")):
        flags["voxel_size"] = 0.1
    settings = resolve(flags)
    cloud = simulated_scan() if source is None else read_clouds([source], settings.reading)
    names = backends.names() if settings.request.backend == "auto" else [settings.request.backend]
    report = time_backends(cloud, settings.request, names, repeats)
    print_warnings(report["warnings"])
    if as_json:
        print_json(report)
    else:
        _print(report)


def _print(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import format_rate, format_seconds, print_line, print_table

    print_line(f"{report['input']}: {report['points']:,} points, {report['voxels']:,} voxels", "bold")
    timed = [(row, row["seconds"]["total"]) for row in report["backends"] if row["available"]]
    slowest = max(seconds for _, seconds in timed)
    rows = [
        (
            *(row["name"], row["device"], format_seconds(seconds), format_rate(report["points"], seconds)),
            *(f"{slowest / seconds:.1f}x", _verdict(row)),
        )
        for row, seconds in timed
    ]
    print_table(("backend", "device", "median", "points/s", "speed", "result"), rows, numeric=(2, 3, 4))
    for row in report["backends"]:
        if not row["available"]:
            print_line(f"not timed: {row['reason']}", "dim")


def _verdict(row: dict[str, Any]) -> str:
    if row["exact"]:
        return "the reference's bits"
    return "sums in another order" if row["agrees"] else "DIFFERS from the reference"
