"""`voxcli bench`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command, show
from voxcli.options.table import VOXELIZE

_EVERYDAY = ("repeats", "voxel_size", "range", "preset", "hard", "reduce", "backend", "threads", "as_json")


@click.command("bench", cls=Command, everyday=_EVERYDAY)
@click.argument("source", metavar="[INPUT]", required=False, type=options.FILE)
@click.option(
    "--repeats", type=click.IntRange(min=1), default=9, show_default=True, help="Timed runs of each backend."
)
@options.flags_of(
    VOXELIZE, without=["Labels", "Recordings", "Tiles", "Model input", "label_map", "memory_limit"]
)
@options.json_option
def command(source: str | None, repeats: int, as_json: bool, **flags: Any) -> None:
    """Time the available backends on one cloud, in memory.

    With no INPUT the cloud is a simulated scan, and with no grid the voxel size is 0.1.

    \b
    Example:
      voxcli bench scan.bin --preset kitti-second --threads 1
    """
    from voxcli import backends
    from voxcli.settings.resolve import resolve
    from voxcli.sources.reading import read_sample, with_corrections
    from voxcli.sources.samples import find_sample
    from voxcli.tools.bench import simulated_scan, time_backends

    if not any(flags[name] for name in ("voxel_size", "resolution", "preset", "config")):
        flags["voxel_size"] = 0.1
    settings = resolve(flags, VOXELIZE)
    sample = find_sample([source or simulated_scan()], settings)
    names = backends.names() if settings.request.backend == "auto" else [settings.request.backend]
    chunks = read_sample(with_corrections(sample, settings)[0], settings, faces=settings.request.takes_faces)
    report = time_backends(chunks, settings.request, names, repeats)
    report["warnings"][:0] = (*settings.warnings, *sample.warnings)
    show(report, as_json, _print)


def _print(report: dict[str, Any]) -> None:
    from voxcli.cli.tables import print_line, print_table
    from voxcli.cli.timings import format_rate, format_seconds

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
