"""Two inputs side by side, with one camera and one colour scale."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

from voxcli.errors import UsageError
from voxcli.io.dense_grids import read_grid
from voxcli.view.classes import numbering
from voxcli.view.dense import company_of
from voxcli.view.dense_axes import is_sized
from voxcli.view.framing import union
from voxcli.view.scene import Look, Scene, check_look
from voxcli.view.series import Frame, share_colours
from voxcli.view.source import Opener
from voxcli.view.subjects import Subject


def pair_of(subjects: Sequence[Subject], opener: Opener, look: Look) -> list[Scene]:
    for subject in subjects:
        if subject.files:
            raise UsageError(f"{subject.name}: is a folder of results; give two of its files, or it alone")
    look = look._replace(cubes=look.cubes // 2, points=look.points // 2)
    # Beside a result, a grid has no rule to share and no place to give, so it is not read for that.
    kinds = {one.kind for one in subjects}
    grids = [] if "result" in kinds else [one for one in subjects if one.kind == "grid"]
    company = company_of(map(_reader, grids), opener.flags)
    look = look._replace(company=company if len(grids) == 2 else ())
    # The second can take its voxel size or its place from the first. A benchmark's grid has its own.
    has_own_place = any(one.layout for one in company) and not is_sized(opener.flags)
    turns = ("result", "grid", "cloud") if has_own_place else ("result", "cloud", "grid")
    first, second = sorted((0, 1), key=lambda side: turns.index(subjects[side].kind))
    scenes = {first: opener.scene(subjects[first], look)}
    scenes[second] = opener.scene(subjects[second], look, scenes[first])
    if scenes[second].is_placed and not scenes[first].is_placed:
        scenes[first] = opener.scene(subjects[first], look, scenes[second])
    check_look(" and ".join(subject.name for subject in subjects), look, list(scenes.values()))
    if look.height is None and not look.hidden and not all(scene.space for scene in scenes.values()):
        # A slice on one side alone would keep the two from being compared.
        scenes = {side: dataclasses.replace(scene, space=None) for side, scene in scenes.items()}
    if look.height is None and (one := scenes[0].space) and (other := scenes[1].space):
        scenes[1] = dataclasses.replace(scenes[1], space=other.sliced_like(one))
    if look.dataset is None:
        _require_one_numbering(subjects, scenes)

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


def _reader(grid: Subject) -> Callable[[], tuple[Any, str]]:
    return lambda: read_grid(grid.name) if grid.held is None else (grid.held, "")


def _require_one_numbering(subjects: Sequence[Subject], scenes: dict[int, Scene]) -> None:
    """SemanticKITTI's files have raw labels, and its models predict training classes."""
    found = [numbering(scenes[side].shown.labels) for side in (0, 1)]
    if all(found) and found[0] != found[1]:
        raw, other = (subjects[found.index(name)].name for name in sorted(map(str, found)))
        raise UsageError(
            f"{raw} has SemanticKITTI's raw labels, and {other} has not; give --classes semantickitti-mapped "
            "if those are its training classes, or else --classes none"
        )


def _titles(subjects: Sequence[Subject], scenes: dict[int, Scene]) -> list[str]:
    """Files of one name get the last folder in which their paths differ."""
    titles = [scenes[0].title, scenes[1].title]
    if titles[0] == titles[1]:
        folders = (PurePath(os.path.abspath(subject.name)).parts[-2:0:-1] for subject in subjects)
        for names in zip(*folders, strict=False):
            if names[0] != names[1]:
                return [f"{name}/{titles[0]}" for name in names]
    return titles
