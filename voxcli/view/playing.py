"""The frames of a page that plays: a folder's results, or a recording's scans."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.sources.samples import find_samples
from voxcli.sources.scans import Scan
from voxcli.support.timing import Progress
from voxcli.view.folders import failures_below, require_made, stored_scene
from voxcli.view.scene import Look, Scene, check_look
from voxcli.view.series import Frame, mark_odd, mark_unlike, share_colours
from voxcli.view.source import CloudViewer, holds_labels
from voxcli.warning import DataWarning, OutputWarning, VoxcliWarning

MAX_FRAMES = 200
_FULL_FRAMES = 8  # a page has room for the cubes of so many

_ABSOLUTE_PATH = re.compile(r"(?<![^\s('\"])(/|\.\./|[A-Za-z]:\\|\w+://)\S")

FrameOpener = Callable[[Look], Scene]


def of_results(
    folder: str, names: Sequence[str], flags: Mapping[str, Any], look: Look, progress: Progress
) -> list[Frame]:
    """`names` may hold those of a batch's failed scans, which have no file."""
    failures = failures_below(folder)

    def scene(name: str, look: Look) -> Scene:
        require_made(name, failures)
        return stored_scene(os.path.join(folder, name), look, flags)

    openers = [(name, functools.partial(scene, name)) for name in names]
    frames = _frames(folder, openers, look, progress)
    for frame in frames:
        if frame.name in failures:
            frame.shown_fault = _without_folders(frame, folder, failures[frame.name][0])
    return frames


def _without_folders(frame: Frame, *paths: str) -> str:
    """A page is passed on to others, so a fault on it names files only from the `paths` on, or none."""
    text = frame.fault
    above = {
        str(folder)
        for path in paths
        for own in (path, os.path.abspath(path))
        for folder in PurePath(own, "_").parents[:-1]
    }
    for folder in sorted(above, key=len, reverse=True):
        text = re.sub(rf"(?<![^\s(]){re.escape(folder + os.sep)}", "", text)
    return frame.name if _ABSOLUTE_PATH.search(text) else text


def of_recording(
    path: str, flags: Mapping[str, Any], look: Look, progress: Progress
) -> tuple[list[Frame], list[VoxcliWarning]]:
    """A frame for each scan or its window, and any warnings. A recording of one scan gives no frames."""
    viewer = CloudViewer(flags)
    samples = find_samples([path], viewer.settings, per_scan=True)
    if len(samples) < 2:
        return [], []
    if holds_labels(flags):
        raise UsageError(f"{path}: one array of labels cannot follow several scans; name their field")
    if viewer.boxes:
        viewer.boxes.check_scans(samples.key_scans())

    readable: dict[str, bool] = {}

    def is_readable(scan: Scan) -> bool:
        if scan.name not in readable:
            readable[scan.name] = False
            with contextlib.suppress(DataError):
                scan.read(viewer.settings.reading)
                readable[scan.name] = True
        return readable[scan.name]

    def scene(number: int, look: Look) -> Scene:
        sample, request = samples[number], viewer.settings.request
        if request.drop_moving or request.deskew:  # they look at the scans around, which may be damaged
            for scan in sample.scans:
                if not (scan.fault or is_readable(scan)):
                    scan.read(viewer.settings.reading)  # for its error
            sample = sample._replace(nearby_scans=tuple(filter(is_readable, sample.nearby_scans)))
        return viewer.scene(path, sample, look)

    openers = [
        (os.path.basename(scan.name), functools.partial(scene, number))
        for number, scan in enumerate(samples.key_scans())
    ]
    return _frames(path, openers, look, progress), [*samples.warnings, *viewer.warnings]


def _frames(
    source: str, openers: Sequence[tuple[str, FrameOpener]], look: Look, progress: Progress
) -> list[Frame]:
    count = len(openers)
    if count > MAX_FRAMES:
        raise UsageError(
            f"{source}: has {count:,} frames, and a page plays at most {MAX_FRAMES}; give a part, such "
            f"as --frames :{MAX_FRAMES}, or --frames ::{-(-count // MAX_FRAMES)} for even steps"
        )
    look = look._replace(cubes=look.cubes * min(_FULL_FRAMES, count) // count, points=look.points // count)
    frames: list[Frame] = []
    for name, opener in openers:
        if len(frames) > 1:
            progress("reading", len(frames), count)
        try:
            scene = opener(look)
        except DataError as error:
            frames.append(frame := Frame(name, None, fault=str(error)))
            frame.shown_fault = _without_folders(frame, source)
        else:
            # The kept points would take most of the page, and show little that the cubes do not.
            dropped = {fate: xyz for fate, xyz in scene.points.items() if fate != "kept"}
            has_lost_none = scene.tallies.keys() <= {"kept"}
            notes = tuple(note for note in scene.notes if not (has_lost_none and note.code == "thinned"))
            frames.append(Frame(name, scene.voxels, dataclasses.replace(scene, points=dropped, notes=notes)))
    if not (scenes := [frame.scene for frame in frames if frame.scene]):
        raise DataError(frames[0].fault)
    check_look(source, look, scenes)
    mark_odd(frames)
    mark_unlike(frames)
    share_colours(frames, look.colour)
    return frames


def warnings_about(frames: Sequence[Frame]) -> list[VoxcliWarning]:
    """For those that are coarsened, and those that cannot be shown."""
    warnings = list[VoxcliWarning]()
    if coarsened := sum(len(frame.scene.shown) < frame.scene.voxels for frame in frames if frame.scene):
        cause = f"{coarsened:,} of the frames are coarsened"
        warnings.append(OutputWarning("coarsened", cause, "give fewer with --frames"))
    faults = [DataWarning("unreadable", frame.fault) for frame in frames if frame.fault]
    if len(faults) > 4:
        cause = f"{len(faults) - 3:,} more frames cannot be shown"
        faults[3:] = [DataWarning("unreadable", cause, "the page names them")]
    return [*warnings, *faults]
