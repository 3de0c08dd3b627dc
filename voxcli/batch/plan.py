"""Which output each input gets, and which of them still need making."""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from voxcli.batch import storage
from voxcli.batch.dataset import Dataset, Input, find_inputs
from voxcli.batch.label_files import LabelFinder
from voxcli.batch.manifest import LOCK_NAME, LocalManifest, RemoteManifest, both_stamps, open_manifest
from voxcli.batch.recipe import Recipe
from voxcli.batch.recordings import with_recordings
from voxcli.batch.storage import Stamp
from voxcli.errors import OutputError, UsageError
from voxcli.sources.scans import Scan


class Task(NamedTuple):
    input: str
    output: str  # within the output folder
    labels: str | None  # a file found beside the input
    input_stamp: Stamp | None  # the side files' too
    replace: bool  # whatever is there may go
    made_by: dict[str, str] | None  # the input and settings behind the output that is there, if known
    scans: tuple[Scan, ...] = ()


class Plan(NamedTuple):
    folder: str
    manifest: LocalManifest | RemoteManifest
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
    manifest, inside = open_manifest(folder), storage.join(folder, "")
    ours = manifest.read()
    dataset = find_inputs(
        arguments,
        folder,
        lambda file: file.startswith(inside) and file.removeprefix(inside).replace(os.sep, "/") in ours,
    )
    dataset = with_recordings(dataset, recipe.settings, recipe.finds_labels, recipe.every)
    unrecorded = _unrecorded_outputs(dataset, folder, recipe.suffix)
    if unrecorded:
        dataset = dataset._replace(inputs=[one for one in dataset.inputs if one.location not in unrecorded])
    outputs = _outputs(dataset, folder, recipe.suffix)
    stamp_of = storage.list_remote(folder).get if storage.is_url(folder) else storage.stamp
    settings, label_finder = recipe.fingerprint(), LabelFinder(dataset.neighbours)
    side_stamps = [
        storage.stamp(path) for name, path in recipe.settings.side_files.items() if name != "config"
    ]

    tasks, skipped, foreign = [], 0, []
    for name, source in itertools.islice(outputs.items(), shard[0], None, shard[1]):
        output = storage.join(folder, name)
        stamps = [stamp_of(file) for file in recipe.files(output)]
        if source.stamp and stamps[0] == source.stamp and _same_file(output, source.location):
            raise _is_an_input(output)
        present, labels, input_stamp = storage.joint_stamp(stamps), None, source.stamp
        if (
            recipe.finds_labels
            and source.stamp
            and len(source.scans) < 2
            and (found := label_finder.find(source.location))
        ):
            labels, input_stamp = found[0], storage.joint_stamp([source.stamp, found[1]])
        if (own_labels := labels or (source.scans and source.scans[0].labels)) in recipe.files(output):
            raise _is_an_input(str(own_labels))
        input_stamp = input_stamp and storage.joint_stamp([input_stamp, *side_stamps])
        made, own = ours.get(name) if present else None, False
        if made and made.settings != settings:
            foreign.append(name)
        elif made:
            # A dataset may have moved, but another that has the same names is not this one.
            own = made.input == source.location or storage.stamp(re.sub(r"#\d+$", "", made.input)) is None
        if made and own and made.stamps == both_stamps(input_stamp, present):
            skipped += 1
        else:
            made_by = {"input": made.input, "settings": made.settings} if made else None
            replace = (overwrite or own) and output not in unrecorded
            tasks.append(Task(source.location, name, labels, input_stamp, replace, made_by, source.scans))
    if foreign and not overwrite:
        raise OutputError(
            f"{folder}: {len(foreign):,} outputs, such as {foreign[0]}, were made with other settings; "
            "give --overwrite to replace them, or write to another folder"
        )
    earlier = {
        made.input: name for name, made in ours.items() if name not in outputs and made.settings == settings
    }
    return Plan(folder, manifest, tasks, skipped, [*dataset.warnings, *_second_copies(tasks, earlier)])


def _second_copies(tasks: Sequence[Task], earlier: Mapping[str, str]) -> list[str]:
    """The outputs' names start from the folder that the inputs share, which one more input can change."""
    again = [task for task in tasks if task.input in earlier]
    if not again:
        return []
    return [
        f"{len(again):,} inputs were done before under other names, such as {earlier[again[0].input]}, now "
        f"{again[0].output}, because the folder that all inputs share has changed; delete the older outputs"
    ]


def _outputs(dataset: Dataset, folder: str, suffix: str) -> Mapping[str, Input]:
    ignores_case = sys.platform in ("darwin", "win32") and not storage.is_url(folder)
    inside = storage.join(folder, "")
    at_risk = {source.location for source in dataset.inputs if source.location.startswith(inside)}
    outputs: dict[str, Input] = {}
    folded: dict[str, Input] = {}
    for source in dataset.inputs:
        name = f"{dataset.stem(source)}.{suffix}"
        rival = outputs.setdefault(name, source)
        if ignores_case:
            rival = folded.setdefault(name.casefold(), source)
        if rival is not source:
            raise UsageError(
                f"{rival.location} and {source.location} would both be written to {name}; "
                "rename one, or choose one kind with a glob"
            )
        if at_risk and storage.join(folder, name) in at_risk:
            raise _is_an_input(storage.join(folder, name))
    return outputs


def _unrecorded_outputs(dataset: Dataset, folder: str, suffix: str) -> set[str]:
    """Seeming inputs that an interrupted batch into `folder` may have written. None is ever replaced."""
    inside = storage.join(folder, "")
    seeming = {source.location for source in dataset.inputs if source.location.startswith(inside)}
    if not seeming or storage.stamp(inside + LOCK_NAME) is None:
        return set()
    outputs = (
        (storage.join(folder, f"{dataset.stem(one)}.{suffix}"), one.location) for one in dataset.inputs
    )
    return {output for output, source in outputs if output in seeming and output != source}


def _same_file(output: str, source: str) -> bool:
    return not storage.is_url(source) and not storage.is_url(output) and os.path.samefile(output, source)


def _is_an_input(output: str) -> UsageError:
    return UsageError(f"{output}: is an input, and would be written over; give -o another folder")
