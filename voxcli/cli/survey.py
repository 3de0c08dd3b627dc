"""`voxcli survey`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import datasets, options
from voxcli.cli.command import Command
from voxcli.cli.jobs import suggesting_a_size
from voxcli.cli.reports import show
from voxcli.options.table import CAUSES, OPTIONS, VOXELIZE

if TYPE_CHECKING:
    pass

_EVERYDAY = (
    "preset",
    "config",
    "voxel_size",
    "range",
    "max_points",
    "max_voxels",
    "boxes",
    "sample",
    "jobs",
    "as_json",
)
_BAR_WIDTH = 36


@click.command("survey", cls=Command, everyday=_EVERYDAY)
@datasets.dataset_options
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Look at N files, chosen at random.")
@options.boxes_option
@options.flag(OPTIONS["voxel_size"], multiple=True, help="A candidate; repeat it to compare.")
@options.flag(OPTIONS["preset"], multiple=True, help="A candidate model, with its caps; may be repeated.")
@options.flag(OPTIONS["config"], multiple=True, help="The same from a config; may be repeated.")
@options.flags_of(
    VOXELIZE,
    without=[
        *("voxel_size", "preset", "config", "scan", "memory_limit", "resolution", "mesh"),
        *("min_points", "Tiles"),
        # A survey counts points and voxels, which these do not change.
        *("reduce", "order", "no_labels", "ignore_label", "mixed_labels", "point_map", "dense", "fill"),
    ],
)
@options.report_options()
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    jobs: int | None,
    sample: int | None,
    boxes: str | None,
    **flags: Any,
) -> int:
    """Show what grids and their caps would do to a dataset.

    It writes no voxels. INPUT is a folder, a quoted glob, a file or an fsspec URL.

    \b
    Examples:
      voxcli survey velodyne --preset kitti-second --preset kitti-pointpillars
      voxcli survey scans --voxel-size 0.1 --voxel-size 0.2 --sample 500
    """
    from voxcli.batch.dataset import find_inputs
    from voxcli.batch.processes import LocalPool
    from voxcli.batch.run import count_workers, for_one_of
    from voxcli.batch.survey import candidates_for, plan_survey, survey
    from voxcli.sources.boxes.source import BoxSource

    source = BoxSource.of(boxes, flags) if boxes else None
    with suggesting_a_size(inputs, flags):
        candidates = candidates_for(source.other_flags(flags) if source else flags)
    if source:
        candidates = {name: source.without_idle_warning(settings) for name, settings in candidates.items()}
    plan = plan_survey(find_inputs(datasets.named_inputs(inputs, files_from)), candidates, sample, source)
    workers = count_workers(jobs, len(plan.items))
    candidates = {name: for_one_of(workers, settings) for name, settings in candidates.items()}
    with datasets.file_progress(len(plan.items)) as progress:
        report = survey(plan, candidates, LocalPool(workers), progress, source)
    datasets.print_failures(report["failures"])
    show(report, _print_report)
    return 1 if report["failed"] else 0


def _print_report(report: Mapping[str, Any]) -> None:
    for grid in report["grids"]:
        _print_grid(grid, report)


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
    if "objects" in grid:
        _print_objects(grid["objects"])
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


def _print_objects(objects: Mapping[str, Any]) -> None:
    from voxcli.cli.tables import print_facts, print_line

    def describe(own: Mapping[str, Any]) -> str:
        voxels, with_voxels = own["voxels"], own["boxes"] - own["without_points"] - own["without_voxels"]
        parts = [f"{with_voxels:,} of {own['boxes']:,} get voxels"]
        parts[0] += " ({min:,} to {max:,}, median {median:,})".format_map(voxels) * bool(with_voxels)
        parts += [f"{own['without_points']:,} with no points"] * bool(own["without_points"])
        return "; ".join([*parts, *(f"{count:,} {CAUSES[cause]}" for cause, count in own["causes"].items())])

    print_line("")
    print_line("objects:" if objects else "objects: none")
    print_facts({name: describe(own) for name, own in objects.items()})
