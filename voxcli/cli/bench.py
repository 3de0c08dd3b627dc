"""`voxcli bench`."""

from __future__ import annotations

from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.command import Command
from voxcli.cli.reports import show
from voxcli.options.table import VOXELIZE
from voxcli.support.words import counted

_EVERYDAY = ("repeats", "voxel_size", "range", "preset", "hard", "reduce", "backend", "threads", "as_json")


@click.command("bench", cls=Command, everyday=_EVERYDAY)
@click.argument("source", metavar="[INPUT]", required=False, type=options.FILE)
@click.option(
    "--repeats", type=click.IntRange(min=1), default=9, show_default=True, help="Timed runs of each backend."
)
@options.flags_of(
    VOXELIZE, without=["Labels", "Recordings", "Tiles", "Model input", "label_map", "memory_limit"]
)
@options.report_options()
def command(source: str | None, repeats: int, **flags: Any) -> None:
    """Time the available backends against NumPy on one cloud, in memory.

    --backend times that one alone beside NumPy. --device is for the backends that use one.
    With no INPUT the cloud is a simulated scan, and with no grid the voxel size is 0.1.

    \b
    Example:
      voxcli bench scan.bin --preset kitti-second --threads 1
    """
    from voxcli.settings.resolve import resolve
    from voxcli.sources.reading import read_sample, with_corrections
    from voxcli.sources.samples import find_sample
    from voxcli.tools.bench import simulated_scan, time_backends

    if not any(flags[name] for name in ("voxel_size", "resolution", "preset", "config")):
        flags["voxel_size"] = 0.1
    settings = resolve(flags, VOXELIZE)
    sample = find_sample([source or simulated_scan()], settings)
    chunks = read_sample(with_corrections(sample, settings)[0], settings, faces=settings.request.takes_faces)
    report = time_backends(chunks, settings.request, repeats)
    report["warnings"][:0] = (*settings.warnings, *sample.warnings)
    show(report, _print, is_timed=True)


def _print(report: dict[str, Any]) -> None:
    from voxcli.cli.columns import TimingRow, print_timing_table
    from voxcli.cli.tables import format_backend, format_grid, print_line
    from voxcli.cli.timings import format_rate, format_seconds

    print_line(f"{report['input']}: {report['points']:,} points, {report['voxels']:,} voxels", "bold")
    print_line(format_grid(report["grid"]))
    print_line(f"The median of {counted(report['repeats'], 'run')}, and the spread from fastest to slowest")
    timed = [row for row in report["backends"] if row["available"]]
    fastest, rows = max(row["speedup"] for row in timed), []
    for row in timed:
        seconds, (least, most) = row["seconds"]["total"], row["spread"]
        cells = (
            *(row["name"], format_seconds(seconds), f"{format_seconds(least)} to {format_seconds(most)}"),
            *(
                format_rate(report["points"], seconds),
                f"{row['speedup']:.{1 if row['speedup'] >= 1 else 2}f}x",
            ),
        )
        rows.append(TimingRow(cells, bar=row["speedup"] / fastest, style="" if row["agrees"] else "bold red"))
    print_timing_table(("backend", "median", "spread", "points/s", "vs numpy"), rows)
    print_line("")
    for row in report["backends"]:
        if row["available"]:
            print_line(f"{format_backend({**row, 'backend': row['name']})}: {_verdict(row)}")
        elif not row["absent"]:
            print_line(f"{row['name']} was not timed: {row['reason']}")


def _verdict(row: dict[str, Any]) -> str:
    if row["name"] == "numpy":
        return "the reference"
    if row["exact"]:
        return "the reference's bits"
    return "sums in another order" if row["agrees"] else "DIFFERS from the reference"
