"""Which output each input gets, and which of them still need making."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from voxcli.batch import storage
from voxcli.batch.inputs import Dataset, Input, find_inputs, find_labels
from voxcli.batch.manifest import Row, open_manifest
from voxcli.batch.recipe import Recipe
from voxcli.batch.storage import Stamp
from voxcli.errors import OutputError, UsageError


class Task(NamedTuple):
    input: str
    output: str  # within the output folder
    labels: str | None  # a file found beside the input
    input_stamp: Stamp | None  # the labels' too
    replace: bool  # whatever is there may go
    made_by: dict[str, str] | None  # the input and settings behind the output that is there, if known


class Plan(NamedTuple):
    folder: str
    tasks: list[Task]
    skipped: int
    warnings: list[str]


def make_plan(
    arguments: Sequence[str], folder: str, recipe: Recipe, shard: tuple[int, int], overwrite: bool
) -> Plan:
    """`shard` is (i, n), counted from 0. Whatever would stop the run is raised here, before any work."""
    folder = storage.absolute(folder)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise OutputError(f"{folder}: is no folder; give -o a folder")
    rows = open_manifest(folder).read()
    ours = {storage.join(folder, name) for name, row in rows.items() if row.get("made_by")}
    dataset = find_inputs(arguments, folder, ours)
    outputs = _outputs(dataset.inputs, folder, recipe.suffix)
    stamp_of = storage.list_remote(folder).get if storage.is_url(folder) else storage.stamp
    settings = recipe.fingerprint()

    tasks, skipped, foreign = [], 0, []
    for name, source in list(outputs.items())[shard[0] :: shard[1]]:
        present = storage.joint_stamp(map(stamp_of, recipe.files(storage.join(folder, name))))
        row = rows.get(name, {})
        made_by = row.get("made_by") if present else None
        labels, input_stamp = _labels_and_stamp(source, dataset, recipe)
        own = False
        if made_by and made_by["settings"] != settings:
            foreign.append(name)
        elif made_by:
            # A dataset may have moved, but another that has the same names is not this one.
            own = made_by["input"] == source.location or storage.stamp(made_by["input"]) is None
        if own and _is_current(row, input_stamp, present):
            skipped += 1
        else:
            tasks.append(Task(source.location, name, labels, input_stamp, overwrite or own, made_by))
    if foreign and not overwrite:
        raise OutputError(
            f"{folder}: {len(foreign):,} outputs, such as {foreign[0]}, were made with other settings; "
            "give --overwrite to replace them, or write to another folder"
        )
    return Plan(folder, tasks, skipped, dataset.warnings)


def _is_current(row: Row, input_stamp: Stamp | None, output_stamp: Stamp | None) -> bool:
    return row["status"] == "done" and (row["input_stamp"], row["output_stamp"]) == (
        input_stamp,
        output_stamp,
    )


def _labels_and_stamp(source: Input, dataset: Dataset, recipe: Recipe) -> tuple[str | None, Stamp | None]:
    found = find_labels(source.location, dataset.neighbours) if recipe.finds_labels and source.stamp else None
    return (found[0], storage.joint_stamp([source.stamp, found[1]])) if found else (None, source.stamp)


def _outputs(inputs: Sequence[Input], folder: str, suffix: str) -> Mapping[str, Input]:
    ignores_case = sys.platform in ("darwin", "win32") and not storage.is_url(folder)
    sources = {source.location for source in inputs}
    claimed: dict[str, tuple[str, Input]] = {}
    for source in inputs:
        name = re.sub(r"(\.copc)?\.[^./]*$", "", source.relative, flags=re.IGNORECASE) + f".{suffix}"
        _, rival = claimed.setdefault(name.casefold() if ignores_case else name, (name, source))
        if rival is not source:
            raise UsageError(
                f"{rival.location} and {source.location} would both be written to {name}; "
                "rename one, or choose one kind with a glob"
            )
        output = storage.join(folder, name)
        if output in sources or (
            os.path.exists(output) and source.stamp and _same_file(output, source.location)
        ):
            raise UsageError(f"{output}: is an input, and would be written over; give -o another folder")
    return dict(claimed.values())


def _same_file(output: str, source: str) -> bool:
    return not storage.is_url(source) and os.path.samefile(output, source)
