"""From options to steps. A step's module is imported only once its option is given."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from voxcli.request import Request
from voxcli.steps.base import ScanOptions, Step

Steps = tuple[Step, ...]

# In the order they run: each step's module and class, and the options that its constructor takes. It is made
# if the first of those is given. `--shuffle` is not here, since it reorders what all the others leave.
_ORDER = (
    ("label_map", "LabelMap", ("label_map", "model_input")),
    ("where", "Where", ("where",)),
    ("filters", "Withheld", ("withheld",)),
    ("missed_returns", "MissedReturns", ("missed_returns",)),
    ("fields", "Scale", ("scale",)),
    ("fields", "Tanh", ("tanh",)),
    ("filters", "MinRange", ("min_range",)),
    ("filters", "MaxRange", ("max_range",)),
    ("filters", "DropBox", ("drop_box",)),
    ("camera_view", "CameraView", ("camera_view", "image_size", "camera_rule")),
    ("filters", "Moving", ("moving",)),
    ("skew", "StrayTimes", ("skew",)),
    ("skew", "Deskew", ("skew",)),
    ("transform", "Pose", ("pose",)),
    ("transform", "SweepPose", ("sweep_pose",)),
    ("fields", "TimeLag", ("time_lag",)),
    ("transform", "Transform", ("transform",)),
    ("filters", "Crop", ("crop",)),
    ("fields", "Polar", ("polar",)),
)


def steps_of(request: Request, own: ScanOptions | None = None) -> Steps:
    """The request's steps, which are compiled once, together with those that a scan has of its `own`."""
    compiled = request.derived(_compiled)
    if not own:
        return tuple(compiled.values())
    given: dict[str, Any] = dict(own)
    places = sorted({*compiled, *(place for name in given for place in _USING[name])})
    found = (
        compiled[place] if given.keys().isdisjoint(_ORDER[place][2]) else _step(place, request, given)
        for place in places
    )
    return tuple(step for step in found if step is not None)


_USING = {
    name: [place for place, (*_, options) in enumerate(_ORDER) if name in options]
    for name in ScanOptions.__annotations__
}


def _compiled(request: Request) -> dict[int, Step]:
    steps = {place: _step(place, request, {}) for place in range(len(_ORDER) if request.steps else 0)}
    return {place: step for place, step in steps.items() if step is not None}


def _step(place: int, request: Request, own: dict[str, Any]) -> Step | None:
    values = [own[name] if name in own else getattr(request, name, None) for name in _ORDER[place][2]]
    return None if values[0] is None else _class_at(place)(*values)


@functools.cache
def _class_at(place: int) -> Callable[..., Step]:
    module, name, _ = _ORDER[place]
    return getattr(importlib.import_module(f"voxcli.steps.{module}"), name)
