"""Scenes that are shown together: finding those with unusual voxel counts, and sharing colour scales."""

from __future__ import annotations

import collections
import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxcli.support.extents import span
from voxcli.view.colours import Colouring, find
from voxcli.view.scene import Scene
from voxcli.warning import OutputWarning

# A frame is odd if it has this many times more, or fewer, voxels than the median.
_ODD_RATIO = 2
# Or if it lies this many times the usual frame's width from the largest group of frames.
_FAR_RATIO, FAR = 5, "far away"
# A thinned drive has only long steps. Beyond this many widths, though, each frame would be a speck.
_LONGEST_STEP = 50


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
    if len(drawn) < 2:
        return
    size = statistics.mode(scene.facts["voxel size"] for _, scene in drawn)
    are_labelled = statistics.mode(scene.shown.labels is not None for _, scene in drawn)
    for (frame, scene), gap in zip(drawn, _gaps([scene for _, scene in drawn]), strict=True):
        if gap:
            note = OutputWarning("not-framed", f"this frame is out of view, {gap:,.0f} from the others")
            frame.odd, frame.scene = FAR, dataclasses.replace(scene, notes=(*scene.notes, note))
        elif len(drawn) > 2 and scene.facts["voxel size"] != size:
            frame.odd = "another voxel size"
        elif len(drawn) > 2 and are_labelled and scene.shown.labels is None:
            frame.odd = "no labels"


def _gaps(scenes: Sequence[Scene]) -> NDArray[np.float64]:
    """How far each scene lies from the largest group that short steps connect. For its members, 0."""
    middles = np.array([scene.focus.mean(axis=0) for scene in scenes])
    apart = np.linalg.norm(middles[:, None] - middles, axis=2)
    width = max(statistics.median(span(scene.focus) for scene in scenes), 50 * scenes[0].tiling.size[0])
    usual_step = statistics.median_low(np.sort(apart, axis=1)[:, 1])
    are_near = apart <= min(_FAR_RATIO * max(width, usual_step), _LONGEST_STEP * width)
    groups = np.arange(len(scenes))
    while ((joined := np.where(are_near, groups, len(scenes)).min(axis=1)) != groups).any():
        groups = joined
    return apart[:, groups == statistics.mode(groups)].min(axis=1)


def share_colours(frames: Sequence[Frame], asked: str | None) -> None:
    """Keep the colouring that was `asked` for and those that half the scenes have, each on one scale."""
    drawn = [(frame, frame.scene) for frame in frames if frame.scene]
    if len(drawn) < 2:
        return
    owned = [{each.name: each for each in scene.colourings} for _, scene in drawn]
    counts = collections.Counter(name for own in owned for name in own)
    wanted = [each.name for _, scene in drawn if asked and (each := find(scene.colourings, asked))]
    names = [name for name, count in counts.items() if 2 * count >= len(drawn) or name in wanted] or [*counts]
    usual = [name for name in names if 2 * counts[name] > len(drawn)] or names
    preferred = [scene.colouring.name for _, scene in drawn if len(scene.shown)]
    chosen = statistics.mode(wanted or [name for name in preferred if name in usual] or usual[:1])
    shared: list[list[Colouring]] = [[] for _ in drawn]
    for name in names:
        scale = _one_scale(
            [(frame, own[name]) for (frame, _), own in zip(drawn, owned, strict=True) if name in own]
        )
        for (_, scene), own, found in zip(drawn, owned, shared, strict=True):
            values = own[name].values if name in own else np.zeros(len(scene.shown))
            values = values.astype(scale.values.dtype, copy=False)
            found.append(dataclasses.replace(scale, values=values, is_absent=name not in own))
    for (frame, scene), found in zip(drawn, shared, strict=True):
        frame.scene = dataclasses.replace(scene, colourings=found, colouring=found[names.index(chosen)])


def _one_scale(owners: Sequence[tuple[Frame, Colouring]]) -> Colouring:
    """A far frame has its classes listed, but does not stretch a ramp."""
    own = [each for _, each in owners]
    first, dtype = own[0], np.result_type(*{each.values.dtype for each in own})
    datasets = [each.dataset for each in own if each.dataset]
    dataset = datasets[0] if datasets and all(each == datasets[0] for each in datasets) else None
    scale = first.scale if all(each.scale == first.scale for each in own) else "linear"  # as for a mode
    fitted = [each for frame, each in owners if frame.odd != FAR or scale == "classes"] or own
    values = np.concatenate([each.values for each in fitted], dtype=dtype)
    title = " or ".join(dict.fromkeys(each.title for each in own))  # a sum may stand beside a mean
    return Colouring.over(first.name, title, scale, values, dataset)
