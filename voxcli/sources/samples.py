"""From what a command or a program names to the scans of one job."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from voxcli.cloud import Cloud, as_cloud
from voxcli.errors import DataError, UsageError
from voxcli.io import Reading
from voxcli.io.formats import is_bag
from voxcli.request import Request
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan, read_scans
from voxcli.sources.side_files import with_side_files
from voxcli.steps import Chunk
from voxcli.support.arrays import is_tensor, on_host

if TYPE_CHECKING:
    from voxcli.sources.recording import Recording


def is_recording(path: str) -> bool:
    """Whether it takes more than the file's own reader."""
    return (
        is_bag(path)
        or os.path.isdir(path)
        or os.path.basename(os.path.dirname(os.path.abspath(path))) == "lidar"
    )


def find_scans(
    inputs: Sequence[Any], settings: Settings, known: dict[Any, Any] | None = None
) -> tuple[list[Scan], Settings]:
    """The scans of one cloud, and the settings with any more warnings and side files.

    `inputs` are paths or `Scan`s. `known` keeps recordings from one call to the next.
    """
    request, labels = settings.request, settings.labels
    if (
        labels == "auto"
        or request.is_for_recording
        or any(isinstance(one, str) and is_recording(one) for one in inputs)
    ):
        scans, recording = _of_recording(inputs, settings, {} if known is None else known)
        files = {**settings.side_files, **{file: file for file in recording.files}}
        labels, warnings = None if labels == "auto" else labels, settings.warnings + recording.warnings
        settings = dataclasses.replace(settings, labels=labels, warnings=warnings, side_files=files)
    else:
        scans = [Scan(one) if isinstance(one, str) else one for one in inputs]
    if (
        request.model_input
        and request.label_map
        and labels is None
        and settings.finds_labels
        and not scans[0].labels
    ):
        from voxcli.sources import layouts
        from voxcli.sources.recording import with_own_labels

        scans = with_own_labels(scans, layouts.around(os.path.dirname(scans[0].path)))
    if request.model_input and len(scans) > 1 and not request.is_for_recording:
        raise UsageError("a model takes one scan at a time; give one, or use voxcli batch")
    if isinstance(labels, tuple):
        if len(labels) != len(scans):
            raise UsageError(
                f"--labels is given {len(labels)} times for {len(scans)} inputs; give it once, or for each"
            )
        scans = [scan._replace(labels=file) for scan, file in zip(scans, labels, strict=True)]
        settings = dataclasses.replace(settings, labels=None)
    return [one for scan in scans for one in with_side_files(scan, settings)], settings


def recording_for(
    inputs: Sequence[Any], request: Request, known: dict[Any, Any]
) -> tuple[Recording, int | None]:
    """The recording, and for one file's window, which needs the files beside it, that file's place."""
    from voxcli.sources.recording import has_window, list_scans, open_recording

    first = inputs[0]
    if len(inputs) > 1 or not isinstance(first, str):
        return open_recording(inputs, request), None
    if not has_window(request) or is_bag(first) or not os.path.isfile(first):
        if first not in known:
            known.clear()
            known[first] = open_recording(inputs, request)
        return known[first], None
    folder, suffix = key = os.path.dirname(first), os.path.splitext(first)[1].lower()
    if key not in known:
        recording = open_recording(list_scans(folder, None, suffix), request)
        known[key] = (
            recording,
            {os.path.basename(scan.path): place for place, scan in enumerate(recording.scans)},
        )
    if (place := known[key][1].get(os.path.basename(first))) is None:
        raise UsageError(f"{first}: is not among the scans that --frames leaves; give another")
    return known[key][0], place


def _of_recording(
    inputs: Sequence[Any], settings: Settings, known: dict[Any, Any]
) -> tuple[list[Scan], Recording]:
    from voxcli.sources.recording import has_window, place_of, placed, window, with_own_labels

    request = settings.request
    recording, place = recording_for(inputs, request, known)
    source, scans, layout, *_ = recording
    is_folder = isinstance(inputs[0], str) and os.path.isdir(inputs[0])
    if request.scan is not None:
        place = place_of(recording, request.scan)
    elif len(scans) == 1:
        place = 0
    if place is not None:
        scans = list(window(scans, place, request))
    elif has_window(request):
        raise UsageError(
            f"{source}: a window is that of one scan; give --scan N, or use voxcli batch for all"
        )
    elif request.poses is None and (is_folder or scans[0].frame is not None):
        if scans[0].frame is None and not (layout.is_sequence if layout else request.frames):
            raise DataError(
                f"{source}: is a folder; name a file, give --scan N or --poses, or use voxcli batch"
            )
        warning = f"{source}: {len(scans):,} scans are joined unmoved, which smears a drive; give --poses"
        recording = recording._replace(warnings=(*recording.warnings, warning))
    wanted = settings.labels == "auto"
    if wanted or (
        settings.labels is None and settings.finds_labels and (is_folder or request.layout) and layout
    ):
        scans = with_own_labels(scans, layout)
        if wanted and not scans[0].labels:
            raise DataError(
                f"{scans[0].name}: has no .label file beside it or in ../labels; leave --labels auto out"
            )
    return placed(scans, request), recording


def given_scans(
    items: Sequence[Any], labels: Any, settings: Settings, known: Any
) -> tuple[list[Scan], Settings]:
    """A program's paths or clouds as one job's scans. `labels` is a name or None."""
    inputs = [
        os.fspath(item)
        if isinstance(item, str | os.PathLike)
        else Scan(f"cloud {place}", reader=functools.partial(_given, item))
        for place, item in enumerate(items)
    ]
    if (labels := labels and os.fspath(labels)) != settings.labels:
        settings = dataclasses.replace(settings, labels=labels)
    return find_scans(inputs, settings, known)


def read_given(
    items: Sequence[Any], labels: Any, settings: Settings, known: Any, as_field: bool
) -> tuple[list[Chunk], tuple[str, ...]]:
    """A program's paths or clouds as one job's chunks, and any warnings."""
    named = isinstance(labels, str | os.PathLike | None)
    scans, settings = given_scans(items, labels if named else None, settings, known)
    chunks = read_scans(scans, settings.reading, settings.labels, as_field)
    if not named:
        if settings.request.is_for_recording or len(chunks) > 1 or as_field:
            raise UsageError("one array of labels cannot follow several scans; give labels a field's name")
        chunks = [Chunk.labelled(chunks[0].cloud, labels)._replace(options=chunks[0].options)]
    return chunks, tuple(settings.warnings_for(chunks[0].cloud))


def _given(points: Any, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    yield as_cloud(on_host(points) if is_tensor(points) else points, [reading.table_columns or ()])
