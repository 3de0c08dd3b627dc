"""Which output each input gets, and which of them still need making."""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from voxcli.batch import storage
from voxcli.batch.dataset import Dataset, find_inputs
from voxcli.batch.manifest import LOCK_NAME, LocalManifest, Made, RemoteManifest, open_manifest
from voxcli.batch.recipe import Recipe, chose_otherwise
from voxcli.batch.stamps import SampleStamps, survey_mark
from voxcli.batch.storage import Stamp
from voxcli.errors import OutputError, UsageError
from voxcli.io.formats import is_las
from voxcli.operations.schema import SchemaGroups
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.warning import DataWarning, VoxcliWarning

if TYPE_CHECKING:
    from voxcli.batch.tiles import BatchTiles
    from voxcli.operations.tiles.division import TilePart


class PlannedOutput(NamedTuple):
    sample: Sample
    output: str  # within the output folder
    input_stamp: Stamp | None
    replace: bool  # whatever is there may go
    earlier: Made | None  # what the manifest says of the output that is there
    is_stale: bool = False  # that output is this very job's, but out of date
    part: TilePart | None = None  # the voxels that it holds, if its input is a survey's tile

    @property
    def input(self) -> str:
        return self.sample.name


class Plan(NamedTuple):
    folder: str
    manifest: LocalManifest | RemoteManifest
    tasks: list[PlannedOutput]
    skipped: int
    warnings: list[VoxcliWarning]
    trajectories: Sequence[Mapping[str, Any]]
    groups: SchemaGroups  # of the outputs that are skipped
    failures: Sequence[tuple[str, str]] = ()  # inputs that have no task, each with its error


def make_plan(
    arguments: Sequence[str], folder: str, recipe: Recipe, shard: tuple[int, int], overwrite: bool
) -> Plan:
    """`shard` is (i, n), counted from 0. Whatever would stop the run is raised here, before any work."""
    folder = storage.absolute(folder)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise OutputError(f"{folder}: is not a folder; give -o a folder")
    manifest, inside = open_manifest(folder), storage.join(folder, "")
    ours = manifest.read()
    dataset = find_inputs(
        arguments,
        folder,
        lambda file: file.startswith(inside) and file.removeprefix(inside).replace(os.sep, "/") in ours,
    )
    samples = dataset.samples(recipe.settings, recipe.every)
    keys = samples.key_scans()
    unrecorded = _unrecorded_outputs(dataset, keys, folder, recipe.suffix)
    outputs = _outputs(dataset, keys, unrecorded, folder, recipe.suffix)
    stamp_of = _stamps_in(folder)
    sample_stamps = SampleStamps(dataset, recipe.settings, recipe.every)

    share: Iterable[tuple[str, int]] = itertools.islice(outputs.items(), shard[0], None, shard[1])
    if tiles := _tiles_among(
        dataset,
        unrecorded,
        recipe,
        ours,
        lambda name: name not in outputs and stamp_of(storage.join(folder, name)),
    ):
        tiles.require_earlier_up_to_date(ours)
        share = tiles.share(outputs, keys, shard)

    tasks, skipped, foreign, groups = [], 0, [], SchemaGroups()
    most_warnings = max((made.old_warnings or 0 for made in ours.values()), default=0)
    for name, number in share:
        sample, output = samples[number], storage.join(folder, name)
        key, files = sample.scans[0], recipe.files(output)
        stamps = list(map(stamp_of, files))
        if stamps[0] and stamps[0] == dataset.stamps.get(key.path) and _same_file(output, key.path):
            raise _is_an_input(output)
        if key.labels in files:
            raise _is_an_input(str(key.labels))
        present, input_stamp = storage.joint_stamp(stamps), sample_stamps.of(sample)
        input_stamp = tiles.stamp(key.path, input_stamp) if tiles else input_stamp
        made, own, unchanged = ours.get(name) if present else None, False, False
        if made:
            unchanged = made.input_stamp == input_stamp is not None
            if (
                made.settings != recipe.fingerprint
                or chose_otherwise(made.choices, recipe.choices, unchanged)
                or _was_tiled_otherwise(made, input_stamp, recipe)
            ):
                foreign.append(name)
            elif made.output_stamp == present:  # else somebody has edited it
                # A dataset may have moved, but another that has the same names is not this one.
                own = made.input == key.name or storage.stamp(re.sub(r"#\d+$", "", made.input)) is None
        if made and own and unchanged and made.old_warnings is not None:
            from voxcli.batch.outdated import is_outdated

            warned = most_warnings if sample.is_window else made.old_warnings
            unchanged = not is_outdated(recipe, sample, output, warned)
        if made and own and unchanged:
            skipped += 1
            groups.add(made.schema, key.name)
        else:
            replace = (overwrite or own) and output not in unrecorded
            tasks.append(PlannedOutput(sample, name, input_stamp, replace, made, is_stale=own and replace))
    if foreign and not overwrite:
        raise OutputError(
            f"{folder}: {len(foreign):,} outputs, such as {foreign[0]}, were made with other settings; "
            "give --overwrite to replace them, or write to another folder"
        )
    tasks = tiles.with_parts(tasks) if tiles else tasks
    earlier = {
        made.input: name
        for name, made in ours.items()
        if name not in outputs and made.settings == recipe.fingerprint
    }
    warnings = [
        *recipe.settings.warnings,
        *dataset.warnings,
        *samples.warnings,
        *(tiles.warnings if tiles else ()),
        *_second_copies(tasks, earlier),
    ]
    return Plan(
        folder,
        manifest,
        tasks,
        skipped,
        warnings,
        samples.trajectories,
        groups,
        tiles.failures if tiles else (),
    )


def _tiles_among(
    dataset: Dataset,
    left_out: Collection[str],
    recipe: Recipe,
    ours: Mapping[str, Made],
    is_left_over: Callable[[str], object],
) -> BatchTiles | None:
    """The survey also has the tiles of the outputs that are left over from earlier runs."""
    settings = recipe.settings
    if settings.request.no_tiles or not settings.may_take_tiles:
        return None
    paths = {
        path for path in dataset.inputs if is_las(path, settings.reading.format) and path not in left_out
    }
    earlier = {
        made.input: name
        for name, made in (ours.items() if paths else ())
        if survey_mark(made.input_stamp) and made.settings == recipe.fingerprint
        if made.input not in paths and is_left_over(name)
    }
    if len(paths) + len(earlier) < 2:
        return None
    from voxcli.batch.tiles import BatchTiles

    return BatchTiles(sorted(paths), earlier, dataset, recipe)


def _was_tiled_otherwise(made: Made, input_stamp: Stamp | None, recipe: Recipe) -> bool:
    """An output that a release made of a tile alone is only out of date."""
    if recipe.settings.request.no_tiles:
        return bool(survey_mark(made.input_stamp))
    return bool(survey_mark(input_stamp)) and "no_tiles" in made.choices


def _stamps_in(folder: str) -> Callable[[str], Stamp | None]:
    if storage.is_url(folder):
        return storage.list_remote(folder).get
    return storage.stamp if os.path.exists(folder) else lambda file: None


def _second_copies(tasks: Sequence[PlannedOutput], earlier: Mapping[str, str]) -> list[DataWarning]:
    """The outputs' names start from the folder that the inputs share, which one more input can change."""
    again = [task for task in tasks if earlier and task.input in earlier]
    if not again:
        return []
    cause = (
        f"{len(again):,} inputs were done before under other names, such as {earlier[again[0].input]}, now "
        f"{again[0].output}, because the folder that all inputs share has changed"
    )
    return [DataWarning("renamed-outputs", cause, "delete the older outputs")]


def _outputs(
    dataset: Dataset, keys: Sequence[Scan], left_out: Collection[str], folder: str, suffix: str
) -> Mapping[str, int]:
    """Each output's name and the number of its sample, in the order of the inputs' paths."""
    ignores_case = sys.platform in ("darwin", "win32") and not storage.is_url(folder)
    inside = storage.join(folder, "")
    at_risk = {path for path in dataset.inputs if path.startswith(inside) and path not in left_out}
    outputs: dict[str, int] = {}
    folded: dict[str, int] = {}
    # The sort is stable, so a bag's frames stay in their order.
    for number in sorted(range(len(keys)), key=[key.path for key in keys].__getitem__):
        if keys[number].path in left_out:
            continue
        name = f"{dataset.stem(keys[number])}.{suffix}"
        rival = outputs.setdefault(name, number)
        if ignores_case:
            rival = folded.setdefault(name.casefold(), number)
        if rival != number:
            raise UsageError(
                f"{keys[rival].name} and {keys[number].name} would both be written to {name}; "
                "rename one, or choose one kind with a glob"
            )
        if at_risk and storage.join(folder, name) in at_risk:
            raise _is_an_input(storage.join(folder, name))
    return outputs


def _unrecorded_outputs(dataset: Dataset, keys: Sequence[Scan], folder: str, suffix: str) -> set[str]:
    """Seeming inputs that an interrupted batch into `folder` may have written. None is ever replaced."""
    inside = storage.join(folder, "")
    seeming = {path for path in dataset.inputs if path.startswith(inside)}
    if not seeming or storage.stamp(inside + LOCK_NAME) is None:
        return set()
    outputs = ((storage.join(folder, f"{dataset.stem(key)}.{suffix}"), key.path) for key in keys)
    return {output for output, source in outputs if output in seeming and output != source}


def _same_file(output: str, source: str) -> bool:
    return not storage.is_url(source) and not storage.is_url(output) and os.path.samefile(output, source)


def _is_an_input(output: str) -> UsageError:
    return UsageError(f"{output}: is an input, and would be written over; give -o another folder")
