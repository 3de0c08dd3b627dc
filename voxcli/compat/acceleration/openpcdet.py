"""The steps of OpenPCDet's datasets that can be made faster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.compat.acceleration.pasting import trial_scene, under_boxes
from voxcli.compat.acceleration.steps import NOTHING_FASTER, FasterMethod, StepRecipe, replace_method
from voxcli.compat.spconv_arrays import Point2VoxelCPU3d

Array = NDArray[Any]


def _remove_points(original: Callable[..., Any], points: Any, boxes: Any) -> Any:
    if not isinstance(points, np.ndarray) or points.dtype != np.float32:
        return original(points, boxes)

    def rule(some: Array) -> NDArray[np.bool_]:
        """The original returns the points that stay, so each carries its number along."""
        numbers = np.arange(len(some), dtype=np.int32).view(np.float32)
        under = np.ones(len(some), bool)
        under[original(np.column_stack([some[:, :3], numbers]), boxes)[:, 3].view(np.int32)] = False
        return under

    return points.take(np.flatnonzero(~under_boxes(points, np.asarray(boxes, np.float32), rule)), 0)


def _removes_alike(names: dict[str, Any]) -> bool:
    original, scene = names["box_utils"].remove_points_in_boxes3d, trial_scene()
    return np.array_equal(original(*scene), _remove_points(original, *scene))


class _Voxels:
    """In the place of `VoxelGeneratorWrapper`, which is spconv's generator."""

    def __init__(self, original: Callable[..., Any], **settings: Any) -> None:
        self._own, self._original = Point2VoxelCPU3d(**settings), functools.partial(original, **settings)

    def generate(self, points: Array) -> tuple[Array, ...]:
        if points.dtype != np.float32 or not points.flags.c_contiguous:
            return tuple(self._original().generate(points))
        return tuple(tensor.numpy_view() for tensor in self._own.point_to_voxel(points))


def _voxelizes_alike(names: dict[str, Any]) -> bool:
    """spconv 1 stops at the first point past the cap on voxels, for one."""
    settings = {
        "vsize_xyz": [0.1, 0.3, 0.7],
        "coors_range_xyz": np.array([-1.5, -1.8, -1.4, 1.5, 1.8, 1.4], np.float32),
    }
    settings |= {"num_point_features": 4, "max_num_points_per_voxel": 20, "max_num_voxels": 900}
    points, original = trial_scene()[0].round(2), names["VoxelGeneratorWrapper"]
    try:
        expected = original(**settings).generate(points)
    except ImportError:  # so the step cannot run as it is, and there is nothing to equal
        return False
    found = _Voxels(original, **settings).generate(points)
    return all(np.array_equal(one, other) for one, other in zip(expected, found, strict=True))


def _joined(original: Callable[..., Any], arrays: Any, axis: int = 0) -> Any:
    """`numpy.concatenate` of columns, which copies each part of a row as one value."""
    arrays = [np.asarray(one) for one in arrays]
    if axis != 1 or len({(one.dtype, one.ndim, len(one)) for one in arrays}) > 1 or arrays[0].ndim != 2:
        return original(arrays, axis=axis)
    # The original's layout follows its inputs', and later matrix products may round by the layout.
    if not original([one[:2] for one in arrays], axis=1).flags.c_contiguous:
        return original(arrays, axis=1)
    joined, start = np.empty((len(arrays[0]), sum(one.shape[1] for one in arrays)), arrays[0].dtype), 0
    for one in arrays:
        target, start = joined[:, start : start + one.shape[1]], start + one.shape[1]
        if one.shape[1] > 1 and one.strides[1] == one.itemsize:
            row = f"V{one.shape[1] * one.itemsize}"
            target, one = target.view(row), one.view(row)
        target[:] = one
    return joined


_PASTING = StepRecipe(
    "add_sampled_boxes_to_scene",
    ["box_utils.remove_points_in_boxes3d", "box_utils.roiaware_pool3d_utils.points_in_boxes_cpu"],
    {"box_utils.remove_points_in_boxes3d": _remove_points},
    tall=False,
    trial=_removes_alike,
)
_QUEUED = (
    StepRecipe("random_world_scaling", ["augmentor_utils.global_scaling"]),
    StepRecipe("random_world_translation"),
    StepRecipe("mask_points_and_boxes_outside_range", ["common_utils.mask_points_by_range"]),
    StepRecipe("shuffle_points"),
    StepRecipe(
        "transform_points_to_voxels",
        ["VoxelGeneratorWrapper.__init__", "VoxelGeneratorWrapper.generate"],
        {"VoxelGeneratorWrapper": _Voxels},
        tall=False,
        trial=_voxelizes_alike,
    ),
)
_ENCODING = StepRecipe("absolute_coordinates_encoding", helpers={"np.concatenate": _joined}, tall=False)


def replace_steps(dataset: Any) -> Iterator[tuple[str, str]]:
    """The dataset's own methods stay, since a shallow copy would inherit ones that read the original's."""
    yield from _in_queue(getattr(dataset.data_augmentor, "data_augmentor_queue", []))
    yield _ENCODING.method, replace_method(dataset.point_feature_encoder, _ENCODING)
    yield from _in_queue(dataset.data_processor.data_processor_queue)


def _in_queue(queue: list[Any]) -> Iterator[tuple[str, str]]:
    """A queue holds the sampler of objects, and methods with their configs."""
    recipes = {recipe.method: recipe for recipe in _QUEUED}
    for place, step in enumerate(queue):
        method: Any = getattr(step, "func", step)
        name = getattr(method, "__name__", type(step).__name__)
        if hasattr(step, _PASTING.method):
            yield "gt_sampling", replace_method(step, _PASTING)
        elif name not in recipes or not hasattr(method, "__self__") or method is step:
            yield name, NOTHING_FASTER
        else:
            yield (
                name,
                replace_method(method.__self__, recipes[name], functools.partial(_requeue, queue, place)),
            )


def _requeue(queue: list[Any], place: int, faster: FasterMethod) -> None:
    step = queue[place]
    queue[place] = functools.partial(faster, **step.keywords)
    if step.func.__name__ == "transform_points_to_voxels":
        step.func.__self__.voxel_generator = None  # an earlier sample may have made spconv's
