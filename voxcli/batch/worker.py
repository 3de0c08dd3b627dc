"""What runs in a worker: making outputs, and putting each in its place once it is whole."""

from __future__ import annotations

import contextlib
import datetime
import filecmp
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from voxcli.batch import storage
from voxcli.batch.fetching import fetched, kept_scans
from voxcli.batch.locks import locked
from voxcli.batch.manifest import FORMAT_VERSION, Row, made_by
from voxcli.batch.plan import PlannedOutput
from voxcli.batch.recipe import Recipe
from voxcli.errors import OutputError, VoxcliError
from voxcli.io.atomic import adopt, discard, held_back, together, writing
from voxcli.io.source import OtherLayout
from voxcli.operations.base import operation_named
from voxcli.operations.driver import run
from voxcli.settings.values import Settings
from voxcli.sources.sample import Sample
from voxcli.support.timing import Timer
from voxcli.warning import DataWarning

_REPORTED = ("points", "points_kept", "voxels", "dropped", "backend", "warnings")
_STALE = ".stale"


def make_outputs(
    recipe: Recipe, folder: str, scratch: str | None, edges: str | None, tasks: Sequence[PlannedOutput]
) -> list[Row]:
    """A row for each task; a bad file raises nothing.

    Unfinished files stay in `scratch`. `edges` is where all the workers leave what tiles need of each other.
    """
    rows = []
    with (
        writing(folder),
        tempfile.TemporaryDirectory(prefix="voxcli-", dir=scratch, ignore_cleanup_errors=True) as own,
    ):
        for task in tasks:
            output = storage.join(folder, task.output)
            origin = made_by(task.input, recipe.fingerprint, recipe.choices)
            try:
                rows.append(_row(task, "done", made_by=origin, **_make(recipe, task, own, edges, output)))
            except Exception as error:
                rows.append(fail(recipe, folder, task, describe(error, task.input)))
    return rows


def describe(error: Exception, source: str) -> str:
    if isinstance(error, OtherLayout) and "--columns" in str(error):
        return f"{error}, in a run of only such files: every .bin would be read that way"
    if isinstance(error, VoxcliError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{source}: out of memory; lower --jobs, or give --memory-limit"
    return (
        f"{source}: unexpected {type(error).__name__}: {error}; run this file alone with VOXCLI_TRACEBACK=1"
    )


def fail(recipe: Recipe, folder: str, task: PlannedOutput, error: str) -> Row:
    """The task's row. An earlier output that is out of date loses its name."""
    earlier = task.earlier
    if task.is_stale:
        output = storage.join(folder, task.output)
        with contextlib.suppress(OSError, VoxcliError):  # the first error is the one to show
            for file in filter(storage.stamp, recipe.files(output)):
                storage.add_suffix(file, _STALE)
            return _row(
                task,
                "failed",
                made_by=None,
                error=f"{error} (its earlier output is now {task.output}{_STALE})",
            )
    kept = (
        {"made_by": None}
        if earlier is None
        else {"made_by": earlier.made_by(), "output_stamp": earlier.output_stamp}
    )
    return _row(task, "failed", **kept, error=error)


def _row(task: PlannedOutput, status: str, **facts: Any) -> Row:
    finished = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
    named = {"input": task.input, "output": task.output, "status": status}
    return {
        "format_version": FORMAT_VERSION,
        **named,
        **facts,
        "input_stamp": task.input_stamp,
        "finished": finished,
    }


@contextlib.contextmanager
def _with_neighbours(
    task: PlannedOutput, settings: Settings, scratch: str, edges: str | None
) -> Iterator[tuple[Sample, Settings]]:
    """For a survey's tile: the points of the voxels that it owns."""
    if (part := task.part) is None or task.sample.scans[0].fault:
        yield task.sample, settings
        return
    from voxcli.operations.tiles.part_reader import PartReader
    from voxcli.sources.tiles.shelf import Shelf

    shelf, key = Shelf(0, edges or scratch, is_shared=True), task.sample.scans[0]
    reader = PartReader(
        part if edges else part.by_itself(), settings, shelf, lambda name: locked(shelf.path(f"lock-{name}"))
    )
    with contextlib.closing(reader):
        yield (
            task.sample._replace(scans=(reader.scan()._replace(labels=key.labels),)),
            part.settings_from(settings),
        )


def _make(
    recipe: Recipe, task: PlannedOutput, scratch: str, edges: str | None, output: str
) -> dict[str, Any]:
    timer, operation = Timer(), operation_named(recipe.operation)
    with (
        _with_neighbours(task, recipe.settings, scratch, edges) as (remote, asked),
        fetched(remote, asked) as (sample, settings),
        kept_scans(sample, settings) as kept,
        held_back(scratch) as drafts,
    ):
        if sample is not remote:
            timer.lap("transfer")
        finished = run(
            operation, sample, settings, output, overwrite=True, timer=timer, kept=kept, with_schema=True
        )
        report, schema = finished.report, finished.schema
        del finished  # and so the points
    written = {os.fspath(draft.path): draft.temporary for draft in drafts if draft.temporary}
    try:
        with together():
            for place in recipe.files(output):
                _deliver(written.get(place), place, task.replace)
            for draft in drafts if task.replace else ():
                if os.fspath(draft.path) not in written:
                    discard(os.fspath(draft.path), draft.rival)
    finally:
        for temporary in written.values():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)
    facts = {key: report[key] for key in _REPORTED} | (schema.to_row() if schema else {})
    if task.part and task.part.own.tile.points and not facts["points"]:
        why = (
            "it lies outside the range" if task.part.is_idle else "its voxels are in its neighbours' outputs"
        )
        empty = DataWarning("empty-tile", f"the tile's result is empty: {why}", source=task.input)
        facts["warnings"] = [empty if one.code == "empty" else one for one in facts["warnings"]]
    output_stamp = storage.joint_stamp(map(storage.stamp, recipe.files(output)))
    timer.lap("transfer")
    return {**facts, "seconds": timer.seconds(), "output_stamp": output_stamp}


def _deliver(draft: str | None, output: str, replace: bool) -> None:
    if draft is None:
        if storage.stamp(output) is not None:
            raise OutputError(
                f"{output}: would not match the new output, which has no such file; remove it first"
            )
    elif not replace and storage.stamp(output) is not None:
        # Equal bytes mean that it was only copied, or that a killed or parallel run had not recorded it yet.
        with storage.local_copy(output) as present:
            filecmp.clear_cache()
            if not filecmp.cmp(draft, present, shallow=False):
                raise OutputError(
                    f"{output}: exists with other contents and was left alone; give --overwrite to replace it"
                )
    elif storage.is_url(output):
        storage.upload(draft, output)
    else:
        if not os.path.isdir(folder := os.path.dirname(output)):
            with writing(output):
                os.makedirs(folder, exist_ok=True)
        adopt(draft, output)
