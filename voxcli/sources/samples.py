"""The one way in: from the inputs that a command or a program names, to samples."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.settings.unused import not_used
from voxcli.settings.values import LabelSource, Search, Settings, default_search
from voxcli.sources.labels import LabelFinder, with_given_labels, with_label_faults
from voxcli.sources.sample import NEIGHBOUR_STEPS, Sample
from voxcli.sources.scans import Scan
from voxcli.sources.selection import DISK, FileLookup, Input, Selected, select_each, select_joined
from voxcli.sources.sensors import with_sensors
from voxcli.sources.side_files import has_side_files, with_side_files
from voxcli.sources.unused import DEPEND_ON_INPUTS, input_warnings
from voxcli.warning import VoxcliWarning


class Samples:
    """A list of samples. Each is put together, with its labels and side files, only when it is asked for."""

    def __init__(
        self,
        selections: list[Selected],
        settings: Settings,
        storage: FileLookup,
        warnings: list[VoxcliWarning],
    ) -> None:
        self._selections, self._settings, labels = selections, settings, settings.labels
        self._label_finder = LabelFinder(storage.is_file, storage.may_hold_labels)
        self._starts = [0, *itertools.accumulate(len(selected.places) for selected in selections)]
        self._needs_side_files = has_side_files(settings)
        self._is_window = settings.request.has_window
        # Then a scan is a sample as it stands, which matters to a batch of 400,000.
        self._is_lone_scan = not (
            self._is_window
            or self._needs_side_files
            or settings.request.drop_moving
            or settings.request.deskew
            or labels.files
            or labels.search == "required"
        )
        self._completed: dict[tuple[int, int], list[Scan]] = {}  # windows share their scans
        self.warnings = warnings

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        return (self._sample(selected, place) for selected in self._selections for place in selected.places)

    def __getitem__(self, number: int) -> Sample:
        which = bisect.bisect_right(self._starts, number) - 1
        selected = self._selections[which]
        return self._sample(selected, selected.places[number - self._starts[which]])

    def key_scans(self) -> list[Scan]:
        """The first scan of each sample, as its recording lists it."""
        return [
            selected.recording.scans[place or 0] for selected in self._selections for place in selected.places
        ]

    def _sample(self, selected: Selected, place: int | None) -> Sample:
        recording, labels = selected.recording, self._settings.labels
        if place is not None and self._is_lone_scan:
            scan = self._with_labels(selected, place)
            neighbours = _around(recording.scans, [place], 1) if scan.pose else ()
            return Sample((scan,), labels.named, False, recording.files, nearby_scans=neighbours)
        places: Sequence[int] = range(len(recording.scans)) if place is None else [place]
        if self._is_window and place is not None:
            places = recording.window(place, self._settings.request)
        groups = [self._with_side_files(selected, one) for one in places]
        own: Sequence[Scan] = [group[0] for group in groups]
        if labels.files:
            own = with_given_labels(own, labels.files)
        elif labels.search != "never":
            own = with_label_faults(own, labels.search == "required")
        if self._needs_side_files:
            own = [scan for first, group in zip(own, groups, strict=True) for scan in (first, *group[1:])]
        sample = Sample(tuple(own), labels.named, self._is_window, recording.files)
        if (request := self._settings.request).drop_moving or request.deskew:
            neighbours = _around(recording.scans, places, NEIGHBOUR_STEPS[-1] if request.drop_moving else 1)
            files = (*sample.files, *dict.fromkeys(scan.path for scan in neighbours))
            sample = sample._replace(nearby_scans=neighbours, files=files)
        elif len(places) == 1 and own[0].pose:
            sample = sample._replace(nearby_scans=_around(recording.scans, places, 1))
        return sample.as_map(recording.source) if place is None else sample

    @property
    def trajectories(self) -> list[Mapping[str, Any]]:
        """The report's facts about the poses of each recording that has them."""
        return [one.recording.trajectory for one in self._selections if one.recording.trajectory]

    @property
    def trail(self) -> Any:
        """That of the first recording."""
        return self._selections[0].recording.trail

    def _with_side_files(self, selected: Selected, place: int) -> list[Scan]:
        """The scan at `place` with its labels and side files, and then any sweeps that a model adds."""
        if self._is_window and (known := self._completed.get((id(selected.recording), place))):
            return known
        scan = self._with_labels(selected, place)
        group = [scan]
        if self._needs_side_files and not scan.fault:
            try:
                group = with_side_files(scan, self._settings)
            except DataError as error:
                group = [scan._replace(fault=str(error))]
        if self._is_window:
            self._completed[id(selected.recording), place] = group
        return group

    def _with_labels(self, selected: Selected, place: int) -> Scan:
        scan, layout = selected.recording.scans[place], selected.recording.layout
        if not _looks_for_labels(self._settings.labels.search, selected, self._settings):
            return scan
        field = layout.labels if layout and layout.suffix is None else None
        labels = field or self._label_finder.file_of(scan)
        return scan._replace(labels=labels) if labels else scan


def _around(scans: Sequence[Scan], places: Sequence[int], reach: int) -> tuple[Scan, ...]:
    return tuple(
        scan for scan in scans[max(min(places) - reach, 0) : max(places) + reach + 1] if not scan.fault
    )


def _looks_for_labels(search: Search, selected: Selected, settings: Settings) -> bool:
    if search == "in datasets":
        return selected.from_folder and selected.recording.layout is not None
    # A model's sweeps have no labels, so the key scan's own would cover only some of the points.
    return search == "required" or (search == "always" and not (settings.sweeps and settings.sweeps.most))


def find_samples(
    inputs: Sequence[Input],
    settings: Settings,
    *,
    per_scan: bool = False,
    every: int = 1,
    storage: FileLookup = DISK,
) -> Samples:
    """All the inputs as one sample, or with `per_scan` a sample for every `every`-th scan of each recording.

    A scan that cannot be used gets a fault, which is raised when its sample is read and spares the others.
    """
    warnings: list[VoxcliWarning] = []
    if per_scan:
        selections = select_each(list(map(str, inputs)), settings, every, storage, warnings)
    else:
        selections = [select_joined(inputs, settings, warnings)]
    selections = [one._replace(recording=with_sensors(one.recording, settings)) for one in selections]
    samples, labels = Samples(selections, settings, storage, warnings), settings.labels
    if len(samples) > 1 and (
        labels.files or ("labels" in settings.side_files and "." in (labels.named or ""))
    ):
        raise UsageError(
            f"{labels.named or ', '.join(labels.files)}: one label file cannot serve many scans; "
            "give --labels a field, or auto"
        )
    if "no_labels" in settings.stated and labels == LabelSource() and not per_scan:
        otherwise = default_search(settings.request, no_labels=False)
        if not _looks_for_labels(otherwise, selections[0], settings):
            warnings.append(not_used("no_labels", "no labels would be read without it"))
    if not DEPEND_ON_INPUTS.isdisjoint(settings.stated):
        labelled = (bool(labels.in_memory or one.labels or one.scans[0].labels) for one in samples)
        warnings += input_warnings(
            settings, [scan for selected in selections for scan in selected.recording.scans], labelled
        )
    return samples


def find_sample(inputs: Sequence[Input], settings: Settings, labels: Any = None) -> Sample:
    """All the inputs as one sample that can be read. A call's own `labels` replace those of the settings."""
    if labels is None and len(inputs) == 1 and isinstance(inputs[0], Cloud) and _needs_no_lookup(settings):
        return Sample((Scan("cloud 0", cloud=inputs[0]),))
    is_array = not isinstance(labels, str | os.PathLike | None)
    if labels is not None:
        source = LabelSource(in_memory=True) if is_array else LabelSource.of(labels, "never")
        settings = dataclasses.replace(settings, labels=source)
    samples = find_samples(inputs, settings)
    if labels is not None and "no_labels" in settings.stated:
        samples.warnings.append(not_used("no_labels", "labels are given too"))
    sample = samples[0]
    sample.check()
    if is_array and len(sample.scans) > 1 and (settings.request.is_for_recording or settings.sweeps):
        raise UsageError("one array of labels cannot follow several scans; give labels a field's name")
    return sample._replace(
        labels=labels if is_array else sample.labels,
        warnings=(*samples.warnings, *sample.warnings),
        trajectory=next(iter(samples.trajectories), None),
        trail=samples.trail,
    )


def _needs_no_lookup(settings: Settings) -> bool:
    """Whether a cloud in memory is a sample as it stands. The general way would slow a call on few points."""
    return (
        settings.labels.search == "in datasets"
        and not (settings.request.is_for_recording or has_side_files(settings))
        and DEPEND_ON_INPUTS.isdisjoint(settings.stated)
    )
