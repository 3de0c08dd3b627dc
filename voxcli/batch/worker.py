"""What runs in a worker: making outputs, and putting each in its place once it is whole."""

from __future__ import annotations

import contextlib
import datetime
import filecmp
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from voxcli import operations
from voxcli.batch import storage
from voxcli.batch.fetching import kept_scans, local_sample
from voxcli.batch.manifest import FORMAT_VERSION, Row, made_by
from voxcli.batch.plan import Task
from voxcli.batch.recipe import Recipe
from voxcli.errors import OutputError, VoxcliError
from voxcli.io.atomic import adopt, together, writing
from voxcli.operations.driver import run
from voxcli.support.timing import Timer

_REPORTED = ("points", "points_kept", "voxels", "dropped", "backend", "warnings")


def make_outputs(recipe: Recipe, folder: str, scratch: str | None, tasks: Sequence[Task]) -> list[Row]:
    """A row for each task; a bad file raises nothing. Unfinished files stay in `scratch`."""
    rows = []
    with (
        writing(folder),
        tempfile.TemporaryDirectory(prefix="voxcli-", dir=scratch, ignore_cleanup_errors=True) as own,
    ):
        draft = os.path.join(own, f"draft.{recipe.suffix}")
        for task in tasks:
            output = storage.join(folder, task.output)
            origin = made_by(task.input, recipe.fingerprint, recipe.choices)
            try:
                rows.append(_row(task, "done", made_by=origin, **_make(recipe, task, draft, output)))
            except Exception as error:
                rows.append(failed_row(task, _in_users_names(describe(error, task.input), draft, output)))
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
    return _row(task, "failed", made_by=task.earlier and task.earlier.made_by(), error=error)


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
    timer = Timer()
    for made in recipe.files(draft)[1:]:  # the task before may have left one that this will not make
        with contextlib.suppress(FileNotFoundError):
            os.unlink(made)
    operation, settings = operations.named(recipe.operation), recipe.settings
    with local_sample(task.sample) as sample, kept_scans(sample, settings) as kept:
        if sample is not task.sample:
            timer.lap("transfer")
        report = run(operation, sample, settings, draft, overwrite=True, timer=timer, kept=kept).report
    with together():
        for made, place in zip(recipe.files(draft), recipe.files(output), strict=True):
            _deliver(made, place, task.replace)
    facts = {key: report[key] for key in _REPORTED}
    facts["warnings"] = [
        _in_users_names(text.replace(sample.name, task.input), draft, output) for text in report["warnings"]
    ]
    output_stamp = storage.joint_stamp(map(storage.stamp, recipe.files(output)))
    timer.lap("transfer")
    return {**facts, "seconds": timer.seconds(), "output_stamp": output_stamp}


def _in_users_names(message: str, draft: str, output: str) -> str:
    """The draft and the files beside it differ from the output and those beside that only in their stem."""
    return message.replace(os.path.splitext(draft)[0], os.path.splitext(output)[0])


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
