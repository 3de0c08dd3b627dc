"""`voxcli survey`."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import datasets, options
from voxcli.cli.messages import print_json, print_warnings
from voxcli.errors import UsageError
from voxcli.options import CAUSES, OPTIONS

if TYPE_CHECKING:
    from voxcli.settings.resolve import Settings

_BAR_WIDTH = 36


@click.command("survey", cls=options.Command)
@datasets.dataset_options
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Look at N files, chosen at random.")
@options.flag(OPTIONS["voxel_size"], multiple=True, help="A candidate; repeat it to compare.")
@options.flag(OPTIONS["preset"], multiple=True, help="Likewise, with its caps.")
@options.flag(OPTIONS["config"], multiple=True, help="Likewise, with its caps.")
@options.flags(
    *(
        "Grid",
        "features",
        "Hard mode",
        "labels",
        "no_voxels",
        "Model input",
        "Cells",
        "Steps",
        "Sequences",
        "Reading",
        "Running",
    ),
    without=["voxel_size", "preset", "config", "scan", "memory_limit"],
)
@options.json_option
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    jobs: int | None,
    sample: int | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Show what grids and their caps would do to a dataset.

    It writes no voxels. INPUT is a folder, a quoted glob or a file.

    \b
    Examples:
      voxcli survey kitti/velodyne --preset kitti-second --preset kitti-pointpillars --sample 500
      voxcli survey scans --voxel-size 0.1 --voxel-size 0.2 --range -50,-50,-4,50,50,2
    """
    from voxcli.batch.dataset import find_inputs
    from voxcli.batch.pools import LocalPool
    from voxcli.batch.recordings import with_recordings
    from voxcli.batch.survey import choose_sample, survey

    candidates = _candidates(flags)
    dataset = find_inputs(datasets.named_inputs(inputs, files_from))
    # Each candidate finds its own side files, when it is measured.
    first = next(iter(candidates.values()))
    bare = dataclasses.replace(first, request=first.request.without_steps(), sweeps=None)
    dataset = with_recordings(dataset, bare, first.request.label_map is not None and first.labels is None)
    chosen = choose_sample(dataset.inputs, sample)
    workers = datasets.count_workers(jobs, len(chosen))
    candidates = {name: datasets.for_one_of(workers, settings) for name, settings in candidates.items()}
    with datasets.file_progress(len(chosen)) as progress:
        report = survey(chosen, len(dataset.inputs), candidates, LocalPool(workers), progress)
    report["warnings"][:0] = dataset.warnings
    print_warnings(report["warnings"])
    datasets.print_failures(report["failures"])
    if as_json:
        print_json(report)
    else:
        for grid in report["grids"]:
            _print_grid(grid, report)
    return 1 if report["failed"] else 0


def _candidates(flags: dict[str, Any]) -> dict[str, Settings]:
    """Each preset or config with each voxel size."""
    from voxcli.grid import format_numbers
    from voxcli.settings.resolve import resolve

    models = [
        *(("preset", name) for name in flags.pop("preset")),
        *(("config", path) for path in flags.pop("config")),
    ]
    candidates = {}
    for (kind, model), size in itertools.product(
        models or [("preset", None)], flags.pop("voxel_size") or [None]
    ):
        own = {**flags, kind: model, "voxel_size": size}
        name = ", ".join(filter(None, (model, size and f"voxel size {format_numbers(size)}")))
        try:
            candidates[name] = resolve({**own, "hard": True})
        except UsageError:  # it has no caps
            candidates[name] = resolve(own)
    return candidates


def _print_grid(grid: Mapping[str, Any], report: Mapping[str, Any]) -> None:
    from voxcli.cli.tables import print_facts, print_line
    from voxcli.support.machine import format_bytes

    def share(count: int, whole: int) -> str:
        return f"{count:,} points ({count / max(whole, 1):.2%})"

    dropped, suggested = grid["dropped"], grid["suggested"]
    in_range = grid["points"] - sum(dropped.values()) + dropped["max_points"] + dropped["max_voxels"]
    facts = {"out of range": share(dropped["out_of_range"], grid["points"])}
    for cause in sorted(dropped.keys() - {"out_of_range", "max_points", "max_voxels"}):
        if dropped[cause]:
            facts[CAUSES[cause]] = share(dropped[cause], grid["points"])
    for cap in ("max_points", "max_voxels"):
        if grid[cap] is not None:
            facts[f"--{cap.replace('_', '-')} {grid[cap]}"] = (
                f"drops {share(dropped[cap], in_range)} of those in range"
            )
    facts["to keep 99.9%"] = (
        f"--max-points {suggested['max_points']} alone, or --max-voxels {suggested['max_voxels']} alone"
    )
    facts["output"] = f"about {format_bytes(grid['output_bytes'])} for all {report['files']:,} files"
    print_line(
        f"{grid['name']}: {grid['points']:,} points in {report['surveyed']:,} of {report['files']:,} files",
        "bold",
    )
    print_facts(facts)
    for key in ("voxels_per_scan", "points_per_voxel"):
        spread = grid[key]
        print_line("")
        figures = ", ".join(f"{name} {spread[name]:,}" for name in ("median", "p99", "max"))
        print_line(f"{key.replace('_', ' ')}: {figures}")
        tallest = max((bar["count"] for bar in spread["histogram"]), default=0)
        for bar in spread["histogram"]:
            values = f"{bar['from']:,}" + f" - {bar['to']:,}" * (bar["to"] > bar["from"])
            marks = "#" * math.ceil(bar["count"] * _BAR_WIDTH / tallest)
            print_line(f"{values:>21} {marks:{_BAR_WIDTH}} {bar['count']:,}")
    print_line("")
