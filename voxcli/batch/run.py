"""Running a plan, and summing it up."""

from __future__ import annotations

import collections
import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from voxcli.batch import storage
from voxcli.batch.manifest import NAME, Row, open_manifest
from voxcli.batch.plan import Plan
from voxcli.batch.pools import WORKER_DIED, Pool, spread
from voxcli.batch.recipe import Recipe
from voxcli.batch.scratch import scratch_folder
from voxcli.batch.worker import failed_row, make_outputs
from voxcli.errors import OutputError


def run_plan(plan: Plan, recipe: Recipe, pool: Pool, progress: Callable[[int], None]) -> dict[str, Any]:
    """Make the outputs and close `pool`. `progress` is told how many more files have finished."""
    start, manifest, rows = time.perf_counter(), open_manifest(plan.folder), []
    with scratch_folder(plan.folder) as scratch:
        try:
            with contextlib.closing(pool):
                for finished in spread(
                    pool,
                    functools.partial(make_outputs, recipe, plan.folder, scratch),
                    plan.tasks,
                    lambda task: storage.size_of(task.input_stamp),
                    lambda task: [failed_row(task, f"{task.input}: {WORKER_DIED}")],
                ):
                    manifest.add(finished)
                    rows += finished
                    progress(len(finished))
        except BaseException:
            with contextlib.suppress(OutputError):  # the first error is the one to show
                manifest.tidy(scratch)
            raise
        manifest.tidy(scratch)
    return _summary(plan, rows, time.perf_counter() - start)


def _summary(plan: Plan, rows: Sequence[Row], elapsed: float) -> dict[str, Any]:
    done = [row for row in rows if row["status"] == "done"]
    stages: dict[str, float] = collections.defaultdict(float)
    for row in done:
        for stage, seconds in row["seconds"].items():
            stages[stage] += seconds
    stages["total"] = stages.pop("total", 0.0)
    totals = {key: sum(row[key] for row in done) for key in ("points", "points_kept", "voxels")}
    file_seconds = None
    if done:
        slowest = max(done, key=lambda row: row["seconds"]["total"])
        median, p95, most = np.percentile([row["seconds"]["total"] for row in done], (50, 95, 100)).tolist()
        file_seconds = {"median": median, "p95": p95, "max": most, "slowest": slowest["input"]}
    failures = sorted((row["input"], row["error"]) for row in rows if row["status"] == "failed")
    return {
        "done": len(done),
        "skipped": plan.skipped,
        "failed": len(failures),
        "failures": [{"input": source, "error": error} for source, error in failures],
        **totals,
        "elapsed_seconds": elapsed,
        "files_per_second": len(done) / elapsed,
        "points_per_second": totals["points"] / elapsed,
        "seconds": dict(stages),
        "file_seconds": file_seconds,
        "manifest": storage.join(plan.folder, NAME),
        "warnings": [*plan.warnings, *fold_warnings((row["input"], row["warnings"]) for row in done)],
    }


def fold_warnings(by_file: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """One line for each kind of warning, where files differ only in their names and figures."""
    kinds: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
    for source, warnings in by_file:
        for warning in warnings:
            text = warning.replace(f"{source}: ", "")
            kinds["".join(filter(str.isalpha, text.rpartition(": ")[2]))].append((source, text))
    lines = []
    for cases in kinds.values():
        source, text = min(cases)
        lines.append(f"{source}{f' and {len(cases) - 1:,} more' if len(cases) > 1 else ''}: {text}")
    return lines
