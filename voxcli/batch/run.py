"""Running a plan."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from voxcli import backends
from voxcli.batch import storage
from voxcli.batch.plan import Plan, PlannedOutput
from voxcli.batch.pools import WORKER_DIED, DaskPool, Pool, spread
from voxcli.batch.processes import LocalPool
from voxcli.batch.recipe import Recipe
from voxcli.batch.scratch import scratch_folder
from voxcli.batch.summary import RunTotals
from voxcli.batch.worker import fail, make_outputs
from voxcli.errors import OutputError
from voxcli.options.table import VOXELIZE
from voxcli.settings.values import Settings
from voxcli.support.machine import available_cores


def run_plan(
    plan: Plan, recipe: Recipe, pool: Pool, progress: Callable[[int], None], started: float
) -> dict[str, Any]:
    """Make the outputs and close `pool`.

    `progress` is told how many more files have finished. The wall time counts from `started`.
    """
    manifest, tally = plan.manifest, RunTotals(plan.groups, has_features=recipe.operation == VOXELIZE)
    with scratch_folder(plan.folder) as scratch, _folder_for_edges(plan, pool, scratch) as edges:
        try:
            with contextlib.closing(pool):
                for finished in spread(
                    pool,
                    functools.partial(make_outputs, recipe, plan.folder, scratch, edges),
                    plan.tasks,
                    _weight,
                    lambda task: [fail(recipe, plan.folder, task, f"{task.input}: {WORKER_DIED}")],
                ):
                    manifest.add(finished)
                    tally.add(finished)
                    progress(len(finished))
        except BaseException:
            with contextlib.suppress(OutputError):  # the first error is the one to show
                manifest.tidy(scratch)
            raise
        manifest.tidy(scratch)
    return tally.summary(plan, time.perf_counter() - started)


def _weight(task: PlannedOutput) -> int:
    """Tiles go out one by one, so that the workers follow each other, and find their neighbours' edges."""
    return sys.maxsize if task.part else storage.size_of(task.input_stamp)


def _folder_for_edges(plan: Plan, pool: Pool, scratch: str | None) -> contextlib.AbstractContextManager[Any]:
    """One that all the workers see. A cluster that writes to an object store has none."""
    if scratch is None and isinstance(pool, LocalPool) and any(task.part for task in plan.tasks):
        return tempfile.TemporaryDirectory(prefix="voxcli-", ignore_cleanup_errors=True)
    return contextlib.nullcontext(scratch)


def choose_pool(
    settings: Settings, files: int, jobs: int | None, scheduler: str | None
) -> tuple[Pool, Settings]:
    """Local processes or a Dask cluster, and the settings for each of its workers."""
    # The plan has the warnings about options, so no file needs to repeat them.
    settings = dataclasses.replace(settings, warnings=())
    if scheduler is not None:
        return DaskPool(scheduler), for_one_of(None, settings)
    backends.shared(settings.request.backend, settings.request.device)  # fails once here, not for every file
    workers = count_workers(jobs, files)
    settings = for_one_of(workers, settings)
    # LAZ's coder has no threads after a fork, so a worker with cores to spare is spawned.
    return LocalPool(
        workers, may_fork=settings.memory_limit is None and settings.request.threads == 1
    ), settings


def count_workers(jobs: int | None, files: int) -> int:

    return max(1, min(jobs or available_cores(), files))


def for_one_of(workers: int | None, settings: Settings) -> Settings:
    """The settings with one worker's share of the cores and the memory. None: a worker for each core."""

    threads = settings.request.threads or (max(1, available_cores() // workers) if workers else 1)
    return dataclasses.replace(settings, request=settings.request.replace(threads=threads), workers=workers)
