"""Running a plan."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

from voxcli.batch import storage
from voxcli.batch.plan import Plan
from voxcli.batch.pools import WORKER_DIED, Pool, spread
from voxcli.batch.recipe import Recipe
from voxcli.batch.scratch import scratch_folder
from voxcli.batch.summary import Tally
from voxcli.batch.worker import fail, make_outputs
from voxcli.errors import OutputError


def run_plan(
    plan: Plan, recipe: Recipe, pool: Pool, progress: Callable[[int], None], started: float
) -> dict[str, Any]:
    """Make the outputs and close `pool`.

    `progress` is told how many more files have finished. The wall time counts from `started`.
    """
    manifest, tally = plan.manifest, Tally()
    with scratch_folder(plan.folder) as scratch:
        try:
            with contextlib.closing(pool):
                for finished in spread(
                    pool,
                    functools.partial(make_outputs, recipe, plan.folder, scratch),
                    plan.tasks,
                    lambda task: storage.size_of(task.input_stamp),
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
