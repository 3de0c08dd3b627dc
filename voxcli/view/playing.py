"""The frames of a page that plays: a folder's results, or a recording's scans."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.operations.driver import Progress
from voxcli.sources.samples import recording_for
from voxcli.view.folders import stored_scene
from voxcli.view.overlay import MAX_POINTS
from voxcli.view.scene import MAX_CUBES, Look, Scene
from voxcli.view.series import Frame, mark_odd, share_colours
from voxcli.view.source import CloudViewer

MAX_FRAMES = 200
MAX_CUBES_IN_ALL = 8_000_000

Opener = Callable[[Look], Scene]


def of_results(folder: str, names: Sequence[str], look: Look, progress: Progress) -> list[Frame]:
    openers = [(name, functools.partial(stored_scene, os.path.join(folder, name))) for name in names]
    return _frames(folder, openers, look, progress)


def of_recording(
    path: str, flags: Mapping[str, Any], look: Look, progress: Progress
) -> tuple[list[Frame], list[str]]:
    """A frame for each scan or its window, and any warnings. There is none if the recording is one scan."""
    viewer = CloudViewer(path, flags)
    scans = recording_for([path], viewer.settings.request, viewer.known)[0].scans
    if len(scans) < 2:
        return [], []
    numbered = all(scan.number is not None for scan in scans)
    openers = [
        (
            os.path.basename(scan.name),
            functools.partial(viewer.scene, scan=scan.number if numbered else place),
        )
        for place, scan in enumerate(scans)
    ]
    return _frames(path, openers, look, progress), list(viewer.warnings)


def _frames(
    source: str, openers: Sequence[tuple[str, Opener]], look: Look, progress: Progress
) -> list[Frame]:
    count = len(openers)
    if count > MAX_FRAMES:
        raise UsageError(
            f"{source}: has {count:,} frames, and a page plays at most {MAX_FRAMES}; give a part, such "
            f"as --frames :{MAX_FRAMES}, or --frames ::{-(-count // MAX_FRAMES)} for even steps"
        )
    look = look._replace(cubes=min(MAX_CUBES, MAX_CUBES_IN_ALL // count), points=MAX_POINTS // count)
    frames: list[Frame] = []
    for name, opener in openers:
        if len(frames) > 1:
            progress("reading", len(frames), count)
        try:
            scene = opener(look)
        except DataError as error:
            frames.append(Frame(name, None, fault=str(error)))
        else:
            # The kept points would take most of the page, and show little that the cubes do not.
            dropped = {fate: xyz for fate, xyz in scene.points.items() if fate != "kept"}
            frames.append(Frame(name, scene.voxels, dataclasses.replace(scene, points=dropped)))
    if not any(frame.scene for frame in frames):
        raise DataError(frames[0].fault)
    mark_odd(frames)
    share_colours(frames)
    return frames
