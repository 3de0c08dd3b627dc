"""The steps of MMDetection3D's pipelines that can be made faster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.compat.acceleration.pasting import trial_scene, under_boxes
from voxcli.compat.acceleration.steps import NOTHING_FASTER, StepRecipe, replace_method


def _in_any_box(original: Callable[..., Any], points: NDArray[Any], boxes: NDArray[Any]) -> NDArray[np.bool_]:
    """One column in the place of one for each box, since the caller only asks whether any holds a point."""
    centred = boxes.astype(np.float64)
    centred[:, 2] += centred[:, 5] / 2
    return under_boxes(points, centred, lambda some: original(some, boxes).any(-1))[:, None]


def _tests_alike(names: dict[str, Any]) -> bool:
    original, scene = names["box_np_ops"].points_in_rbbox, trial_scene()
    return np.array_equal(original(*scene).any(-1), _in_any_box(original, *scene)[:, 0])


_PASTING = StepRecipe(
    "remove_points_in_boxes",
    ["box_np_ops.points_in_rbbox"],
    {"box_np_ops.points_in_rbbox": _in_any_box},
    tall=False,
    trial=_tests_alike,
)


def replace_steps(dataset: Any) -> Iterator[tuple[str, str]]:
    """The steps stay the same objects, which hooks such as `DisableObjectSampleHook` look for."""
    for step in dataset.pipeline.transforms:
        yield (
            type(step).__name__,
            replace_method(step, _PASTING) if hasattr(step, _PASTING.method) else NOTHING_FASTER,
        )
