"""`voxcli batch`."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import datasets, options
from voxcli.cli.messages import print_json, print_warnings, printable
from voxcli.errors import UsageError
from voxcli.options import GROUPS
from voxcli.options.values import choice

if TYPE_CHECKING:
    from voxcli.batch.plan import Plan
    from voxcli.batch.recipe import Recipe

_VOXELS_ONLY = (
    "reduce",
    "features",
    "order",
    "no_voxels",
    "dense",
    "max_points",
    "max_voxels",
    "hard",
    "shuffle",
    "model_input",
)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise ValueError(f"{text!r} is not I/N with I from 0 to N - 1 (or from 1 to N)")
    # Shard N is shard 0, so an array job covers every file whether it counts from 0 or from 1.
    return int(match[1]) % int(match[2]), int(match[2])


@click.command("batch", cls=options.Command)
@datasets.dataset_options
@click.option("-o", "--output", required=True, type=options.FILE, metavar="DIR", help="A folder or a URL.")
@click.option("--to", metavar="FORMAT", help="npz (default), occupancy, or a cloud format to downsample.")
@click.option("--every", type=click.IntRange(1), metavar="N", default=1, help="Do only every N-th scan.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster; a scheduler file works too.")
@click.option("--shard", type=_shard, metavar="I/N", default="0/1", help="Do only the I-th of N shares.")
@click.option("--dry-run", is_flag=True, help="List what would be done, and write nothing.")
@options.flags(*GROUPS, without=["scan"])
@options.json_option
@click.option("--overwrite", is_flag=True, help="Replace outputs that were made with other settings.")
def command(inputs: tuple[str, ...], output: str, as_json: bool, overwrite: bool, **flags: Any) -> int:
    """Voxelize or downsample a whole dataset, in parallel and resumably.

    INPUT is a folder, a quoted glob, a file or an fsspec URL. The same command run again does only what
    is missing or has changed.

    \b
    Examples:
      voxcli batch kitti/velodyne -o pillars --preset kitti-pointpillars --hard
      voxcli batch 'tiles/**/*.laz' -o thinned --to laz --voxel-size 0.5 --keep nearest
      voxcli batch 00/velodyne -o voxels --preset semantickitti-ssc --every 5
    """
    from voxcli import backends
    from voxcli.batch.plan import make_plan
    from voxcli.batch.pools import DaskPool, LocalPool
    from voxcli.batch.run import run_plan

    recipe = _recipe(flags)
    plan = make_plan(
        datasets.named_inputs(inputs, flags["files_from"]), output, recipe, flags["shard"], overwrite
    )
    if flags["dry_run"]:
        _print_plan(plan, as_json)
        return 0
    pool: DaskPool | LocalPool
    if flags["scheduler"] is None:
        request = recipe.settings.request
        backends.shared(request.backend, request.device)  # fails once here, not once for every file
        workers = datasets.count_workers(flags["jobs"], len(plan.tasks))
        pool, settings = LocalPool(workers), datasets.for_one_of(workers, recipe.settings)
    else:
        pool, settings = DaskPool(flags["scheduler"]), datasets.for_one_of(None, recipe.settings)
    with datasets.file_progress(len(plan.tasks)) as progress:
        summary = run_plan(plan, dataclasses.replace(recipe, settings=settings), pool, progress)
    print_warnings(summary["warnings"])
    datasets.print_failures(summary["failures"])
    (print_json if as_json else _print_summary)(summary)
    return 1 if summary["failed"] else 0


def _recipe(flags: dict[str, Any]) -> Recipe:
    from voxcli.batch.recipe import Recipe
    from voxcli.io.formats import WRITABLE
    from voxcli.settings.resolve import resolve

    to = flags["to"] and flags["to"].lower().lstrip(".")
    choice("npz", "occupancy", *WRITABLE).checked("--to", to or "npz")
    if thins := to in WRITABLE and to != "npz":
        unused = (*_VOXELS_ONLY, "ignore_label", "mixed_labels")
        options.refuse_given(flags, unused, f"{{}} is for voxels; leave it or --to {to} out")
    else:
        message = (
            f"downsampling options need a cloud format; for {{}}, give --to, one of {', '.join(WRITABLE)}"
        )
        options.refuse_given(flags, [option.name for option in GROUPS["Downsampling"]], message)

    settings = resolve(flags)
    if occupancy := to == "occupancy" or (to is None and bool(settings.request.stated("occupancy"))):
        options.refuse_given(
            flags,
            (*_VOXELS_ONLY, "point_map", "rounding", "coordinates", "clamp"),
            "{} is for voxels, not occupancy; leave it out",
        )
        suffix = "bin" if settings.request.layout == "semantickitti" else "npz"
    else:
        names = [option.name for option in GROUPS["Occupancy"]]
        options.refuse_given(flags, names, f"{{}} is for occupancy; leave it or --to {to} out")
        suffix = to or "npz"
    needs_labels = settings.labels == "auto"
    if needs_labels:
        settings = dataclasses.replace(settings, labels=None)
    elif isinstance(settings.labels, tuple) or ("labels" in settings.side_files and "." in settings.labels):
        raise UsageError(
            f"{settings.labels}: one label file cannot serve many scans; give --labels a field, or auto"
        )
    # Unasked, labels would change a thinned cloud's columns.
    finds_labels = needs_labels or (settings.labels is None and not thins and settings.finds_labels)
    return Recipe(settings, suffix, finds_labels, needs_labels, occupancy, flags["every"])


def _print_plan(plan: Plan, as_json: bool) -> None:
    from voxcli.batch.storage import join

    print_warnings(plan.warnings)
    if as_json:
        planned = [
            {"input": task.input, "output": join(plan.folder, task.output), "labels": task.labels}
            for task in plan.tasks
        ]
        print_json(
            {"done": 0, "skipped": plan.skipped, "failed": 0, "planned": planned, "warnings": plan.warnings}
        )
        return
    lines = [printable(f"{task.input} -> {join(plan.folder, task.output)}") for task in plan.tasks]
    click.echo("\n".join([*lines, f"{len(lines):,} to do, {plan.skipped:,} up to date"]))


def _print_summary(summary: dict[str, Any]) -> None:
    from voxcli.cli.tables import format_seconds, print_facts, print_line, print_stages

    print_line(
        f"{summary['done']:,} done, {summary['skipped']:,} skipped, {summary['failed']:,} failed", "bold"
    )
    facts = {}
    if times := summary["file_seconds"]:
        median, p95, most = (format_seconds(times[key]) for key in ("median", "p95", "max"))
        points, kept, voxels = (summary[key] for key in ("points", "points_kept", "voxels"))
        rates = f"{summary['files_per_second']:,.1f} files/s, "
        rates += f"{summary['points_per_second'] / 1e6:.1f} M points/s"
        facts = {
            "in all": f"{points:,} points, {kept:,} kept, {voxels:,} voxels",
            "throughput": f"{rates}, for {format_seconds(summary['elapsed_seconds'])}",
            "per file": f"median {median}, p95 {p95}",
            "slowest": f"{most}, {times['slowest']}",
        }
    print_facts({**facts, "manifest": summary["manifest"]})
    if times:
        print_line("")
        print_stages(summary["seconds"], summary["points"])
