"""`voxcli batch`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import datasets, options
from voxcli.cli.command import Command, started
from voxcli.cli.jobs import suggesting_a_size
from voxcli.cli.reports import remember, show, wants_json
from voxcli.options.table import OPERATIONS
from voxcli.support.words import counted, printable

if TYPE_CHECKING:
    from voxcli.batch.plan import Plan

_EVERYDAY = (
    *("output", "to", "voxel_size", "range", "resolution", "mesh", "preset", "config", "hard", "model_input"),
    *("jobs", "dry_run", "as_json", "overwrite"),
)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise ValueError(f"{text!r} is not I/N with I from 0 to N - 1 (or from 1 to N)")
    # Shard N is shard 0, so an array job covers every file whether it counts from 0 or from 1.
    return int(match[1]) % int(match[2]), int(match[2])


_MOST_TRAJECTORIES = 3
_IN_WORKERS = {
    "startup": "load the code and the backend",
    "total": "without planning or starting them",
}


@click.command("batch", cls=Command, everyday=_EVERYDAY)
@datasets.dataset_options
@click.option("-o", "--output", required=True, type=options.FILE, metavar="DIR", help="A folder or a URL.")
@click.option(
    "--to",
    metavar="FORMAT",
    help="npz (default), tif, binvox, vox, vti, occupancy, or a cloud format: to downsample, or with "
    "--stats a table.",
)
@click.option("--every", type=click.IntRange(1), metavar="N", default=1, help="Do only every N-th scan.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster; a scheduler file works too.")
@click.option("--shard", type=_shard, metavar="I/N", default="0/1", help="Do only the I-th of N shares.")
@click.option("--dry-run", is_flag=True, help="List what would be done, and write nothing.")
@options.flags_of(*OPERATIONS, without=["scan", "heights"])
@options.report_options(
    click.option(
        "--overwrite",
        is_flag=True,
        callback=remember,
        help="Replace outputs made with other settings, and a report.",
    )
)
def command(inputs: tuple[str, ...], output: str, overwrite: bool, **flags: Any) -> int:
    """Voxelize, downsample or map each scan of a dataset, in parallel.

    INPUT is a folder, a quoted glob, a file or an fsspec URL. The same command run again does only what
    is missing or has changed.

    \b
    Examples:
      voxcli batch kitti/velodyne -o pillars --preset kitti-pointpillars --hard
      voxcli batch shapes -o grids --resolution 64 --mesh solid
      voxcli batch 'tiles/**/*.laz' -o small --to laz --voxel-size 0.5
      voxcli batch 00/velodyne -o voxels --preset semantickitti-ssc --every 5
    """
    from voxcli.batch.plan import make_plan
    from voxcli.batch.recipe import recipe_for
    from voxcli.batch.run import choose_pool, run_plan

    with suggesting_a_size(inputs, flags):
        recipe = recipe_for(flags)
    plan = make_plan(
        datasets.named_inputs(inputs, flags["files_from"]), output, recipe, flags["shard"], overwrite
    )
    if flags["dry_run"]:
        _show_plan(plan)
        return 0
    pool, settings = choose_pool(recipe.settings, len(plan.tasks), flags["jobs"], flags["scheduler"])
    with datasets.file_progress(len(plan.tasks)) as progress:
        summary = run_plan(plan, recipe._replace(settings=settings), pool, progress, started())
    datasets.print_failures(summary["failures"])
    show(summary, _print_summary, is_timed=True)
    return 1 if summary["failed"] else 0


def _show_plan(plan: Plan) -> None:
    from voxcli.batch.storage import join

    def print_lines(_: object) -> None:
        lines = [printable(f"{task.input} -> {join(plan.folder, task.output)}") for task in plan.tasks]
        click.echo("\n".join([*lines, f"{len(lines):,} to do, {plan.skipped:,} up to date"]))

    planned = [
        {"input": task.input, "output": join(plan.folder, task.output), "labels": task.sample.scans[0].labels}
        for task in (plan.tasks if wants_json() else ())
    ]
    report = {"done": 0, "skipped": plan.skipped, "failed": 0, "planned": planned, "warnings": plan.warnings}
    show(report, print_lines)


def _print_summary(summary: dict[str, Any]) -> None:
    from voxcli.cli.tables import describe_trajectory, print_facts, print_groups, print_line
    from voxcli.cli.timings import format_rate, format_seconds, print_stages

    print_line(
        f"{summary['done']:,} done, {summary['skipped']:,} skipped, {summary['failed']:,} failed", "bold"
    )
    facts = {"wall time": format_seconds(summary["elapsed_seconds"])}
    if times := summary["file_seconds"]:
        median, p95, most = (format_seconds(times[key]) for key in ("median", "p95", "max"))
        points, kept, voxels = (summary[key] for key in ("points", "points_kept", "voxels"))
        facts = {
            "in all": f"{counted(points, 'point')}, {kept:,} kept, {counted(voxels, 'voxel')}",
            **facts,
            "throughput": f"{summary['files_per_second']:,.1f} files/s, "
            f"{format_rate(points, summary['elapsed_seconds'])} points/s",
            "per file": f"median {median}, p95 {p95}",
            "slowest": f"{most}, {times['slowest']}",
        }
    print_facts({**facts, "manifest": summary["manifest"]})
    if len(summary["groups"]) > 1:
        print_line("")
        print_line("The outputs differ in their features:", "bold")
        print_groups(summary["groups"], summary["to_make_alike"])
    trajectories = summary.get("trajectories", ())
    for trajectory in trajectories[:_MOST_TRAJECTORIES]:
        print_line("")
        print_facts(describe_trajectory({"trajectory": trajectory}))
    if (more := len(trajectories) - _MOST_TRAJECTORIES) > 0:
        print_line(f"and {counted(more, 'more recording')}, which --json lists")
    if times:
        print_line("")
        print_line(f"The workers' time, summed over {counted(summary['done'], 'file')}:")
        print_stages(summary["seconds"], _IN_WORKERS)
