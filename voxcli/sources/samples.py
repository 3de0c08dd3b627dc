"""The one way in: from the inputs that a command or a program names, to samples."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.io.formats import BAG_SUFFIXES
from voxcli.settings import LabelSource, Settings
from voxcli.settings.unused import not_used
from voxcli.sources.labels import LabelFinder, with_label_faults
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Recording, Scan
from voxcli.sources.side_files import has_side_files, with_side_files
from voxcli.sources.unused import DEPEND_ON_INPUTS, input_warnings

# A file, a folder or a bag, or points in memory.
Input = str | Cloud


class Storage(NamedTuple):
    """How to ask about a path. A batch has listed its folders already, and they may be remote."""

    is_file: Callable[[str], bool] = os.path.isfile
    is_folder: Callable[[str], bool] = os.path.isdir
    may_hold_labels: Callable[[str], bool] = lambda folder: True


_DISK = Storage()
_OPENED_SUFFIXES = (*BAG_SUFFIXES, ".feather")
_ARGOVERSE_SWEEPS = os.path.join("sensors", "lidar")


class _Pick(NamedTuple):
    """The samples that one recording gives."""

    recording: Recording
    places: Sequence[int | None]  # of each sample's key scan; None stands for all the scans, joined
    from_folder: bool = False  # the user named the recording's folder


class Samples:
    """Each sample's labels and side files are looked for only when it is asked for, by its number."""

    def __init__(self, picks: list[_Pick], settings: Settings, storage: Storage, warnings: list[str]) -> None:
        self._picks, self._settings, labels = picks, settings, settings.labels
        self._label_finder = LabelFinder(storage.is_file, storage.may_hold_labels)
        self._starts = [0, *itertools.accumulate(len(pick.places) for pick in picks)]
        self._needs_side_files = has_side_files(settings)
        self._is_window = settings.request.has_window
        # Then a scan is a sample as it stands, which matters to a batch of 400,000.
        self._is_lone_scan = not (
            self._is_window or self._needs_side_files or labels.files or labels.search == "required"
        )
        self._completed: dict[tuple[int, int], list[Scan]] = {}  # windows share their scans
        self.warnings = warnings

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        return (self._sample(pick, place) for pick in self._picks for place in pick.places)

    def __getitem__(self, number: int) -> Sample:
        which = bisect.bisect_right(self._starts, number) - 1
        pick = self._picks[which]
        return self._sample(pick, pick.places[number - self._starts[which]])

    def key_scans(self) -> list[Scan]:
        """The first scan of each sample, as its recording lists it."""
        return [pick.recording.scans[place or 0] for pick in self._picks for place in pick.places]

    def _sample(self, pick: _Pick, place: int | None) -> Sample:
        recording, labels = pick.recording, self._settings.labels
        if place is not None and self._is_lone_scan:
            return Sample((self._with_labels(pick, place),), labels.named, False, recording.files)
        places: Sequence[int] = range(len(recording.scans)) if place is None else [place]
        if self._is_window and place is not None:
            places = recording.window(place, self._settings.request)
        groups = [self._complete(pick, one) for one in places]
        own: Sequence[Scan] = [group[0] for group in groups]
        if labels.files:
            own = _with_given_labels(own, labels.files)
        elif labels.search != "never":
            own = with_label_faults(own, labels.search == "required")
        if self._needs_side_files:
            own = [scan for first, group in zip(own, groups, strict=True) for scan in (first, *group[1:])]
        return Sample(tuple(own), labels.named, self._is_window, recording.files)

    def _complete(self, pick: _Pick, place: int) -> list[Scan]:
        """The scan at `place` with its labels and side files, and then any sweeps that a model adds."""
        if self._is_window and (known := self._completed.get((id(pick.recording), place))):
            return known
        scan = self._with_labels(pick, place)
        group = [scan]
        if self._needs_side_files and not scan.fault:
            try:
                group = with_side_files(scan, self._settings)
            except DataError as error:
                group = [scan._replace(fault=str(error))]
        if self._is_window:
            self._completed[id(pick.recording), place] = group
        return group

    def _with_labels(self, pick: _Pick, place: int) -> Scan:
        scan, layout = pick.recording.scans[place], pick.recording.layout
        if not self._looks_for_labels(pick):
            return scan
        field = layout.labels if layout and layout.suffix is None else None
        labels = field or self._label_finder.file_of(scan)
        return scan._replace(labels=labels) if labels else scan

    def _looks_for_labels(self, pick: _Pick) -> bool:
        search, sweeps = self._settings.labels.search, self._settings.sweeps
        if search == "in datasets":
            return pick.from_folder and pick.recording.layout is not None
        # A model's sweeps have no labels, so the key scan's own would cover only some of the points.
        return search == "required" or (search == "always" and not (sweeps and sweeps.most))


def find_samples(
    inputs: Sequence[Input],
    settings: Settings,
    *,
    per_scan: bool = False,
    every: int = 1,
    storage: Storage = _DISK,
) -> Samples:
    """All the inputs as one sample, or with `per_scan` a sample for every `every`-th scan of each recording.

    A scan that cannot be used gets a fault, which is raised when its sample is read and spares the others.
    """
    warnings: list[str] = []
    if per_scan:
        picks = _pick_each(list(map(str, inputs)), settings, every, storage, warnings)
    else:
        picks = [_pick_one(inputs, settings, warnings)]
    samples = Samples(picks, settings, storage, warnings)
    if not DEPEND_ON_INPUTS.isdisjoint(settings.stated):
        labelled = (one.labels is not None or bool(one.scans[0].labels) for one in samples)
        warnings += input_warnings(
            settings, [scan for pick in picks for scan in pick.recording.scans], labelled
        )
    return samples


def find_sample(inputs: Sequence[Input], settings: Settings, labels: Any = None) -> Sample:
    """All the inputs as one sample that can be read. A call's own `labels` replace those of the settings."""
    if (
        labels is None
        and len(inputs) == 1
        and isinstance(inputs[0], Cloud)
        and _leaves_a_cloud_alone(settings)
    ):
        return Sample((Scan("cloud 0", cloud=inputs[0]),))
    is_array = not isinstance(labels, str | os.PathLike | None)
    if labels is not None:
        source = LabelSource("the call's array") if is_array else LabelSource.of(labels, "never")
        settings = dataclasses.replace(settings, labels=source)
    samples = find_samples(inputs, settings)
    sample = samples[0]
    sample.check()
    if is_array and len(sample.scans) > 1 and (settings.request.is_for_recording or settings.sweeps):
        raise UsageError("one array of labels cannot follow several scans; give labels a field's name")
    if is_array or samples.warnings:
        return sample._replace(labels=labels if is_array else sample.labels, warnings=tuple(samples.warnings))
    return sample


def _leaves_a_cloud_alone(settings: Settings) -> bool:
    """Whether there is nothing to look for or to warn of. A call on few points would notice the search."""
    return (
        settings.labels.search == "in datasets"
        and not (settings.request.is_for_recording or has_side_files(settings))
        and DEPEND_ON_INPUTS.isdisjoint(settings.stated)
    )


def _pick_one(inputs: Sequence[Input], settings: Settings, warnings: list[str]) -> _Pick:
    request, first = settings.request, inputs[0]
    given = [
        Scan(f"cloud {place}", cloud=one) if isinstance(one, Cloud) else one
        for place, one in enumerate(inputs)
    ]
    from_folder = isinstance(first, str) and os.path.isdir(first)
    if request.is_for_recording or _need_opening([one for one in given if isinstance(one, str)], _DISK):
        from voxcli.sources.opening import recording_of

        recording, place = recording_of(given, request)
        warnings += recording.warnings
        place = _key_place(recording, place, from_folder, settings, warnings)
    else:
        if request.model_input and len(given) > 1:
            raise UsageError("a model takes one scan at a time; give one, or use voxcli batch")
        recording, place = Recording("", [Scan(one) if isinstance(one, str) else one for one in given]), None
    if (
        "no_labels" in settings.stated
        and settings.labels == LabelSource()
        and not _might_find_labels(recording, from_folder, settings)
    ):
        warnings.append(not_used("no_labels", "labels are taken unasked only from a dataset's folder"))
    return _Pick(recording, [place], from_folder)


def _might_find_labels(recording: Recording, from_folder: bool, settings: Settings) -> bool:
    request = settings.request
    return bool((from_folder and recording.layout) or request.model_input or request.is_for_recording)


def _need_opening(paths: Sequence[str], storage: Storage) -> bool:
    """Whether reading them takes more than a format's reader. Argoverse's sweeps need their mounts."""
    if any(path.lower().endswith(_OPENED_SUFFIXES) or storage.is_folder(path) for path in paths):
        return True
    return bool(paths) and os.path.abspath(os.path.dirname(paths[0])).endswith(_ARGOVERSE_SWEEPS)


def _key_place(
    recording: Recording, place: int | None, from_folder: bool, settings: Settings, warnings: list[str]
) -> int | None:
    """The place of the one scan that is meant, or None if all are to be joined."""
    request, (source, scans, layout, *_) = settings.request, recording
    if request.scan is not None:
        return recording.place_of(request.scan)
    if place is not None or len(scans) == 1:
        return place or 0
    if request.has_window:
        raise UsageError(
            f"{source}: a window is that of one scan; give --scan N, or use voxcli batch for all"
        )
    is_bag = scans[0].frame is not None
    if request.poses is None and (from_folder or is_bag):
        if not is_bag and not (layout.is_sequence if layout else request.frames):
            raise DataError(
                f"{source}: is a folder; name a file, give --scan N or --poses, or use voxcli batch"
            )
        warnings.append(
            f"{source}: {len(scans):,} scans are joined unmoved, which smears a drive; give --poses"
        )
    if request.model_input and not request.is_for_recording:
        raise UsageError("a model takes one scan at a time; give one, or use voxcli batch")
    return None


def _pick_each(
    paths: list[str], settings: Settings, every: int, storage: Storage, warnings: list[str]
) -> list[_Pick]:
    request, labels = settings.request, settings.labels
    if labels.files or ("labels" in settings.side_files and "." in (labels.named or "")):
        raise UsageError(
            f"{labels.named or ', '.join(labels.files)}: one label file cannot serve many scans; "
            "give --labels a field, or auto"
        )
    if settings.infos is not None and settings.sweeps is not None:
        paths = _key_frames(paths, settings.infos, storage, warnings)
    groups = _by_recording(paths, storage)
    if len(groups) > 1 and "poses" in settings.side_files:
        raise UsageError(
            f"{request.poses}: one file of poses cannot serve {len(groups)} recordings; "
            "give --poses auto, or run a batch for each"
        )
    picks: list[_Pick] = []
    for group in groups:
        recording, place = Recording("", [Scan(path) for path in group]), None
        if opens_every_folder(settings, every) or _need_opening(group, storage):
            from voxcli.sources.opening import recording_of
            from voxcli.sources.times import natural_order

            in_order = sorted(group, key=natural_order)
            try:
                recording, place = recording_of(in_order, request)
            except DataError as error:
                if len(groups) == 1:
                    raise
                failed = Recording("", [Scan(path, fault=str(error)) for path in group])
                picks.append(_Pick(failed, range(len(group))))
                continue
        warnings += recording.warnings
        places = range(0, len(recording.scans), every) if place is None else [place]
        picks.append(_Pick(recording, places, storage.is_folder(group[0])))
    return picks


def opens_every_folder(settings: Settings, every: int) -> bool:
    """Whether even a folder of plain files is opened as a recording, to order and time its scans."""
    return settings.request.is_for_recording or has_side_files(settings) or every > 1


def _by_recording(paths: Sequence[str], storage: Storage) -> list[list[str]]:
    """A bag or a folder is a recording by itself, and so are the files that share a folder."""
    groups = collections.defaultdict[str, list[str]](list)
    for path in paths:
        alone = path.lower().endswith(BAG_SUFFIXES) or storage.is_folder(path)
        groups[path if alone else path[: path.rfind(os.sep) + 1]].append(path)
    return list(groups.values())


def _key_frames(paths: list[str], infos_path: str, storage: Storage, warnings: list[str]) -> list[str]:
    """A dataset's folder holds every split and the sweeps, and its infos the key frames of one split."""
    from voxcli.sources.infos import open_infos

    infos = open_infos(infos_path)
    listed = [path for path in paths if infos.lists(path) or storage.is_folder(path)]
    if not listed:
        raise DataError(f"{infos_path}: lists none of the {len(paths):,} inputs; give their split's infos")
    if others := len(paths) - len(listed):
        warnings.append(f"passed over {others:,} scans that are no key frames of {infos_path}")
    return listed


def _with_given_labels(scans: Sequence[Scan], files: Sequence[str]) -> list[Scan]:
    if len(files) != len(scans):
        raise UsageError(
            f"--labels is given {len(files)} times for {len(scans)} inputs; give it once, or for each"
        )
    return [scan._replace(labels=file) for scan, file in zip(scans, files, strict=True)]
