"""Two inputs side by side, with one camera and one colour scale."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import PurePath

from voxcli.errors import UsageError
from voxcli.view.framing import union
from voxcli.view.scene import Look, Scene, check_look
from voxcli.view.series import Frame, share_colours
from voxcli.view.source import Opener
from voxcli.view.subjects import Subject

# A cloud can take its voxel size from a result, and a dense grid its place from either.
_TURNS = ("result", "cloud", "grid")


def pair_of(subjects: Sequence[Subject], opener: Opener, look: Look) -> list[Scene]:
    for subject in subjects:
        if subject.files:
            raise UsageError(f"{subject.name}: is a folder of results; give two of its files, or it alone")
    look = look._replace(cubes=look.cubes // 2, points=look.points // 2)
    first, second = sorted((0, 1), key=lambda side: _TURNS.index(subjects[side].kind))
    scenes = {first: opener.scene(subjects[first], look)}
    scenes[second] = opener.scene(subjects[second], look, scenes[first])
    if scenes[second].is_placed and not scenes[first].is_placed:
        scenes[first] = opener.scene(subjects[first], look, scenes[second])
    check_look(" and ".join(subject.name for subject in subjects), look, list(scenes.values()))
    if look.height is None and not look.hidden and not all(scene.space for scene in scenes.values()):
        # A slice on one side alone would keep the two from being compared.
        scenes = {side: dataclasses.replace(scene, space=None) for side, scene in scenes.items()}

    frames = [Frame(title, None, scenes[side]) for side, title in enumerate(_titles(subjects, scenes))]
    share_colours(frames, look.colour)
    filled = [scene for scene in scenes.values() if scene.voxels] or scenes.values()
    close, focus, whole = (
        union(*(getattr(scene, name) for scene in filled)) for name in ("close", "focus", "frame")
    )
    return [
        dataclasses.replace(frame.scene, title=frame.name, close=close, focus=focus, frame=whole)
        for frame in frames
        if frame.scene
    ]


def _titles(subjects: Sequence[Subject], scenes: dict[int, Scene]) -> list[str]:
    """Files of one name get the last folder in which their paths differ."""
    titles = [scenes[0].title, scenes[1].title]
    if titles[0] == titles[1]:
        folders = (PurePath(os.path.abspath(subject.name)).parts[-2:0:-1] for subject in subjects)
        for names in zip(*folders, strict=False):
            if names[0] != names[1]:
                return [f"{name}/{titles[0]}" for name in names]
    return titles
