"""What runs in a worker: making outputs, and putting each in its place once it is whole."""

from __future__ import annotations

import contextlib
import datetime
import filecmp
import os
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from voxcli.batch import storage
from voxcli.batch.manifest import FORMAT_VERSION, Row
from voxcli.batch.plan import Task
from voxcli.batch.recipe import Recipe
from voxcli.batch.recordings import opened
from voxcli.errors import OutputError, VoxcliError
from voxcli.io.atomic import adopt, together, writing

_REPORTED = ("points", "points_kept", "voxels", "dropped", "backend", "seconds", "warnings")


def make_outputs(recipe: Recipe, folder: str, scratch: str | None, tasks: Sequence[Task]) -> list[Row]:
    """A row for each task; a bad file raises nothing. Unfinished files stay in `scratch`."""
    settings = recipe.fingerprint()
    rows = []
    with (
        writing(folder),
        tempfile.TemporaryDirectory(prefix="voxcli-", dir=scratch, ignore_cleanup_errors=True) as own,
    ):
        draft = os.path.join(own, f"draft.{recipe.suffix}")
        for task in tasks:
            output = storage.join(folder, task.output)
            made_by = {"input": task.input, "settings": settings}
            try:
                rows.append(_row(task, "done", made_by=made_by, **_make(recipe, task, draft, output)))
            except Exception as error:
                rows.append(failed_row(task, describe(error, task.input).replace(draft, output)))
    return rows


def describe(error: Exception, source: str) -> str:
    if isinstance(error, VoxcliError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{source}: out of memory; lower --jobs, or give --memory-limit"
    return (
        f"{source}: unexpected {type(error).__name__}: {error}; run this file alone with VOXCLI_TRACEBACK=1"
    )


def failed_row(task: Task, error: str) -> Row:
    return _row(task, "failed", made_by=task.made_by, error=error)


def _row(task: Task, status: str, **facts: Any) -> Row:
    finished = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
    named = {"input": task.input, "output": task.output, "status": status}
    return {
        "format_version": FORMAT_VERSION,
        **named,
        **facts,
        "input_stamp": task.input_stamp,
        "finished": finished,
    }


def _make(recipe: Recipe, task: Task, draft: str, output: str) -> dict[str, Any]:
    start = time.perf_counter()
    for made in recipe.files(draft)[1:]:  # the task before may have left one that this will not make
        with contextlib.suppress(FileNotFoundError):
            os.unlink(made)
    with opened(task.input, task.scans, task.labels, recipe.settings) as (scans, settings):
        source, report = scans[0].name, recipe.run(scans, draft, settings)
    with together():
        for made, place in zip(recipe.files(draft), recipe.files(output), strict=True):
            _deliver(made, place, task.replace)
    facts = {key: report[key] for key in _REPORTED}
    facts["warnings"] = [
        text.replace(source, task.input).replace(draft, output) for text in report["warnings"]
    ]
    total, stages = time.perf_counter() - start, facts["seconds"]
    stages.update(transfer=total - stages.pop("total"), total=total)
    return {**facts, "output_stamp": storage.joint_stamp(map(storage.stamp, recipe.files(output)))}


def _deliver(draft: str, output: str, replace: bool) -> None:
    if not os.path.exists(draft):
        if storage.stamp(output) is not None:
            raise OutputError(
                f"{output}: would not match the new output, which has no such file; remove it first"
            )
    elif not replace and storage.stamp(output) is not None:
        # Equal bytes mean that a killed or a parallel run made it, and had not recorded it yet.
        with storage.local_copy(output) as present:
            filecmp.clear_cache()
            if not filecmp.cmp(draft, present, shallow=False):
                raise OutputError(
                    f"{output}: exists with other contents and was left alone; give --overwrite to replace it"
                )
    elif storage.is_url(output):
        storage.upload(draft, output)
    else:
        with writing(output):
            os.makedirs(os.path.dirname(output), exist_ok=True)
        adopt(draft, output)
