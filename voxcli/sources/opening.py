"""Opening the recording that some inputs stand for, and keeping it open while its files stay the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from voxcli.errors import DataError, UsageError
from voxcli.io.formats import is_bag, watched_bag_files
from voxcli.options.table import GROUPS
from voxcli.request import Request
from voxcli.sources.recording import list_scans, open_recording
from voxcli.sources.scans import Recording, Scan
from voxcli.support.file_cache import FileCache


class _Opened(NamedTuple):
    recording: Recording
    places: dict[str, int]  # of the scans, by their files' names

    @property
    def rows(self) -> int:
        """Of scans or of poses, which is what its memory follows."""
        scans, trail = self.recording.scans, self.recording.trail
        return max(len(scans), 0 if trail is None else len(trail))


_SHAPE_A_RECORDING = [option.name for option in GROUPS["Recordings"] if option.name not in ("poses", "scan")]

# Room for every sequence of a large dataset, since a shuffled loader visits them in any order.
_RECORDINGS = FileCache[_Opened](250_000, lambda opened: opened.rows)


def recording_of(inputs: Sequence[str | Scan], request: Request) -> tuple[Recording, int | None]:
    """The recording that the inputs make up, and None.

    A window around a single file takes the other scans from its folder. The result is then the folder's
    recording, and the file's place in it.
    """
    first = inputs[0]
    if len(inputs) > 1 or not isinstance(first, str):
        return open_recording(inputs, request), None
    if not request.has_window or is_bag(first) or os.path.isdir(first):
        return _cached(first, None, lambda: inputs, request).recording, None
    if not os.path.exists(first) and "://" not in first:
        raise DataError(f"{first}: cannot be read (No such file or directory); check the path")
    if not os.path.isfile(first):  # a pipe or a URL has no neighbours to list
        return open_recording(inputs, request), None
    (folder, name), suffix = os.path.split(first), os.path.splitext(first)[1].lower()
    opened = _cached(folder, suffix, lambda: list_scans(folder, None, suffix), request)
    if name not in opened.places:
        raise UsageError(f"{first}: is not among the scans that --frames leaves; give another")
    return opened.recording, opened.places[name]


def _cached(
    path: str, suffix: str | None, inputs: Callable[[], Sequence[str | Scan]], request: Request
) -> _Opened:
    def opened() -> _Opened:
        recording = open_recording(inputs(), request)
        places = {os.path.basename(scan.path): place for place, scan in enumerate(recording.scans)}
        return _Opened(recording, places)

    poses = request.poses if isinstance(request.poses, str | None) else request.derived(_digest_of_poses)
    key = path, suffix, poses, *(getattr(request, name) for name in _SHAPE_A_RECORDING)
    return _RECORDINGS.get(key, opened, lambda value: [path, *_files_behind(value.recording)])


def _digest_of_poses(request: Request) -> bytes:
    import hashlib

    return hashlib.sha256(np.array(request.poses).tobytes()).digest()


def _files_behind(recording: Recording) -> Iterator[str]:
    """The files and folders whose change, or whose appearance, would make the recording another."""
    yield from (*recording.files, *recording.scans[0].files)
    if layout := recording.layout:
        yield from filter(None, (layout.root, layout.scans, layout.poses, layout.calib))
    if recording.bag:
        yield from watched_bag_files(recording.source)
