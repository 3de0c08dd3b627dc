"""The inputs of a dataset that are more than a file: frames of bags, posed scans, windows, scenes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

from voxcli.batch import storage
from voxcli.batch.dataset import Dataset, Input
from voxcli.batch.storage import Stamp
from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.settings.resolve import Settings
from voxcli.sources.recording import Recording, has_window, placed, window, with_own_labels
from voxcli.sources.samples import recording_for
from voxcli.sources.scans import Scan
from voxcli.sources.side_files import has_side_files, with_side_files

# Of this process's latest window: a stamp of the settings and the scans, and the scans as they were read.
_RECENT: dict[str, tuple[object, Cloud]] = {}


def with_recordings(dataset: Dataset, settings: Settings, finds_labels: bool, every: int = 1) -> Dataset:
    """Each such input gets its `scans`, and a stamp that changes when anything behind them does."""
    everything = settings.request.is_for_recording or has_side_files(settings) or every > 1
    if not everything and not dataset.recordings:
        return dataset
    if settings.infos is not None and settings.sweeps is not None:
        dataset = _key_frames(dataset, settings.infos)

    def group_of(source: Input) -> str:
        alone = source.location in dataset.recordings and not source.location.endswith(".feather")
        return source.location if alone else os.path.dirname(source.location) + os.sep

    inputs = [
        source for source in dataset.inputs if not (everything or source.location in dataset.recordings)
    ]
    others = sorted(set(dataset.inputs) - set(inputs), key=lambda source: (group_of(source), source.location))
    groups = [list(group) for _, group in itertools.groupby(others, group_of)]
    if len(groups) > 1 and "poses" in settings.side_files:
        raise UsageError(
            f"{settings.request.poses}: one file of poses cannot serve {len(groups)} recordings; "
            "give --poses auto, or run a batch for each"
        )
    stamp_of = functools.cache(lambda path: dataset.neighbours.get(path) or storage.stamp(path))
    warnings = list(dataset.warnings)
    for group in groups:
        try:
            recording, place = _open(group, settings)
        except DataError as error:
            if len(groups) == 1:
                raise
            inputs += [source._replace(scans=(Scan(source.location, fault=str(error)),)) for source in group]
        else:
            warnings += recording.warnings
            places = range(0, len(recording.scans), every) if place is None else [place]
            inputs += _samples(recording, places, settings, finds_labels, stamp_of)
    return dataset._replace(inputs=sorted(inputs, key=_in_order), warnings=warnings)


def _key_frames(dataset: Dataset, path: str) -> Dataset:
    """A dataset's folder holds every split and the sweeps, and its infos the key frames of one split."""
    from voxcli.sources.infos import open_infos

    infos = open_infos(path)
    listed = [source for source in dataset.inputs if infos.lists(source.location)]
    if not listed:
        raise DataError(f"{path}: lists none of the {len(dataset.inputs):,} inputs; give their split's infos")
    others = len(dataset.inputs) - len(listed)
    warnings = [f"passed over {others:,} scans that are no key frames of {path}"] if others else []
    return dataset._replace(inputs=listed, warnings=dataset.warnings + warnings)


def _in_order(source: Input) -> tuple[str, int]:
    return (source.scans[0].path, source.scans[0].frame or 0) if source.scans else (source.location, 0)


def _open(group: Sequence[Input], settings: Settings) -> tuple[Recording, int | None]:
    from voxcli.sources.times import natural_order

    return recording_for(
        sorted((source.location for source in group), key=natural_order), settings.request, {}
    )


def _samples(
    recording: Recording,
    chosen: Sequence[int],
    settings: Settings,
    finds_labels: bool,
    stamp_of: Callable[[str], Stamp | None],
) -> Iterator[Input]:
    scans, request = recording.scans, settings.request
    # A lone scan's labels are found as any other file's are, and it may lack them.
    if finds_labels and (has_window(request) or scans[0].reader):
        scans = with_own_labels(scans, recording.layout)
    common, marks = [stamp_of(file) for file in recording.files], []
    members = []
    for scan in scans:
        try:
            members.append(tuple(with_side_files(scan, settings)))
        except DataError as error:
            members.append((scan._replace(fault=str(error)),))
        files = [file for one in members[-1] for file in (one.path, one.labels, *one.files) if file]
        facts = [(one.frame, one.time, one.pose, one.options, one.fault) for one in members[-1]]
        marks.append(_digest([list(map(stamp_of, files)), facts]))
    for place in chosen:
        places = window(range(len(scans)), place, request)
        key, sample = scans[place], tuple(scan for one in places for scan in members[one])
        # A stamp starts with a size, by which the work is shared out.
        own = stamp_of(key.path) if key.frame is None else "0:frame"
        yield Input(key.name, own and f"{own}+{_digest([common, [marks[one] for one in places]])}", sample)


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def opened(
    source: str, scans: Sequence[Scan], labels: str | None, settings: Settings
) -> Iterator[tuple[list[Scan], Settings]]:
    """In a worker: an input's scans as local files, and settings that keep a window's scans for the next."""
    scans = placed(scans, settings.request) if scans else [Scan(source)]
    if labels is not None:
        scans[0] = scans[0]._replace(labels=labels)
    with contextlib.ExitStack() as copies:
        local = functools.cache(
            lambda location: location and copies.enter_context(storage.local_copy(location))
        )
        scans = [scan._replace(path=local(scan.path), labels=local(scan.labels)) for scan in scans]
        if not has_window(settings.request) or settings.memory_limit is not None:
            yield scans, settings
            return
        stamps = {
            scan.name: (settings.reading, settings.request.topic, storage.stamp(scan.path)) for scan in scans
        }
        recent = {name: cloud for name, (stamp, cloud) in list(_RECENT.items()) if stamps.get(name) == stamp}
        _RECENT.clear()
        try:
            yield (
                scans,
                dataclasses.replace(settings, reading=dataclasses.replace(settings.reading, recent=recent)),
            )
        finally:
            _RECENT.update({name: (stamps[name], cloud) for name, cloud in recent.items()})
