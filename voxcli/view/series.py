"""Scenes that are shown together: finding those with unusual voxel counts, and sharing colour scales."""

from __future__ import annotations

import collections
import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np

from voxcli.support.extents import span
from voxcli.view.colours import Colouring
from voxcli.view.scene import Scene

# A frame is odd if it has this many times more, or fewer, voxels than the median.
_ODD_RATIO = 2
# Or if it lies this many times the usual frame's width from both of its neighbours.
_FAR_RATIO, FAR = 5, "far away"


@dataclasses.dataclass
class Frame:
    name: str
    voxels: int | None  # None: unreadable
    scene: Scene | None = None
    odd: str = ""
    fault: str = ""  # why it is unreadable
    shown_fault: str = ""  # the same, for a page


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


def mark_unlike(frames: Sequence[Frame]) -> None:
    """Set `odd` on frames that differ from most in their voxels' size or their labels, or lie far away."""
    drawn = [(frame, frame.scene) for frame in frames if frame.scene and frame.voxels]
    if len(drawn) < 3:
        return
    size = statistics.mode(scene.facts["voxel size"] for _, scene in drawn)
    are_labelled = statistics.mode(scene.shown.labels is not None for _, scene in drawn)
    reach = _FAR_RATIO * max(
        statistics.median(span(scene.focus) for _, scene in drawn), 50 * drawn[0][1].tiling.size.max()
    )
    steps = np.linalg.norm(np.diff([scene.focus.mean(axis=0) for _, scene in drawn], axis=0), axis=1)
    reach = max(reach, _FAR_RATIO * steps.min())  # a thinned drive has only long steps
    for place, (frame, scene) in enumerate(drawn):
        if steps[max(place - 1, 0) : place + 1].min() > reach and (
            0 < place < len(steps) or steps[1 if place == 0 else -2] <= reach
        ):
            frame.odd = FAR
        elif scene.facts["voxel size"] != size:
            frame.odd = "another voxel size"
        elif are_labelled and scene.shown.labels is None:
            frame.odd = "no labels"


def share_colours(frames: Sequence[Frame]) -> None:
    """Keep the colourings that most scenes have, and put each on one scale across them."""
    drawn = [(frame, frame.scene) for frame in frames if frame.scene]
    if len(drawn) < 2:
        return
    owned = [{each.name: each for each in scene.colourings} for _, scene in drawn]
    counts = collections.Counter(name for own in owned for name in own)
    names = [name for name, count in counts.items() if 2 * count > len(drawn)]
    preferred = [scene.colouring.name for _, scene in drawn if len(scene.shown)]
    chosen = statistics.mode([name for name in preferred if name in names] or ["height"])
    shared: list[list[Colouring]] = [[] for _ in drawn]
    for name in names:
        scaled = _on_one_scale([own[name] for own in owned if name in own])
        present = iter(scaled)
        for (_, scene), own, found in zip(drawn, owned, shared, strict=True):
            blank = np.zeros(0 if name in own else len(scene.shown), scaled[0].values.dtype)
            found.append(
                next(present) if name in own else dataclasses.replace(scaled[0], values=blank, is_absent=True)
            )
    for (frame, scene), found in zip(drawn, shared, strict=True):
        frame.scene = dataclasses.replace(scene, colourings=found, colouring=found[names.index(chosen)])


def _on_one_scale(own: Sequence[Colouring]) -> list[Colouring]:
    first, values = own[0], np.concatenate([each.values for each in own])
    dataset = first.dataset if all(each.dataset == first.dataset for each in own) else None
    scale = first.scale if all(each.scale == first.scale for each in own) else "linear"  # as for a mode
    whole = Colouring.over(first.name, first.title, scale, values, dataset)
    return [dataclasses.replace(whole, values=each.values.astype(values.dtype, copy=False)) for each in own]
