"""Scenes that are shown together: finding those with unusual voxel counts, and sharing colour scales."""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np

from voxcli.view.colours import Colouring
from voxcli.view.scene import Scene

# A frame is odd if it has this many times more, or fewer, voxels than the median.
_ODD_RATIO = 2


@dataclasses.dataclass
class Frame:
    name: str
    voxels: int | None  # None: unreadable
    scene: Scene | None = None
    odd: str = ""
    fault: str = ""  # why it is unreadable


def mark_odd(frames: Sequence[Frame]) -> list[float]:
    """Set `odd` on frames that are empty, unreadable or far from the median voxel count.

    Returns each frame's distance from that median, on a log scale.
    """
    median = statistics.median([frame.voxels for frame in frames if frame.voxels] or [1])
    oddness = [abs(math.log(frame.voxels / median)) if frame.voxels else math.inf for frame in frames]
    for frame, distance in zip(frames, oddness, strict=True):
        if not frame.voxels:
            frame.odd = "empty" if frame.voxels == 0 else "unreadable"
        elif distance > math.log(_ODD_RATIO):
            frame.odd = "few" if frame.voxels < median else "many"
    return oddness


def share_colours(frames: Sequence[Frame]) -> None:
    """Keep only the colourings that all scenes have, and put each on one scale across the scenes."""
    drawn = [(frame, frame.scene) for frame in frames if frame.scene]
    if len(drawn) < 2:
        return
    owned = [{each.name: each for each in scene.colourings} for _, scene in drawn]
    names = [name for name in owned[0] if all(name in own for own in owned)]
    preferred = [scene.colouring.name for _, scene in drawn if len(scene.shown)]
    chosen = statistics.mode([name for name in preferred if name in names] or ["height"])
    shared = [_on_one_scale([own[name] for own in owned]) for name in names]
    for (frame, scene), own in zip(drawn, zip(*shared, strict=True), strict=True):
        frame.scene = dataclasses.replace(scene, colourings=list(own), colouring=own[names.index(chosen)])


def _on_one_scale(own: Sequence[Colouring]) -> list[Colouring]:
    first, values = own[0], np.concatenate([each.values for each in own])
    dataset = first.dataset if all(each.dataset == first.dataset for each in own) else None
    scale = first.scale if all(each.scale == first.scale for each in own) else "linear"  # as for a mode
    whole = Colouring.over(first.name, first.title, scale, values, dataset)
    return [dataclasses.replace(whole, values=each.values.astype(values.dtype, copy=False)) for each in own]
