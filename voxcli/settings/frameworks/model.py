"""A framework's preprocessing of a scan for a model, expressed as options and sweep loading."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voxcli.support.motion import IDENTITY

if TYPE_CHECKING:
    from voxcli.settings.frameworks.loader_keys import Findings

OPENPCDET, MMDETECTION3D = "OpenPCDet", "MMDetection3D"

WAYMO_NPY = ("x", "y", "z", "intensity", "elongation", "nlz_flag")


class Refusal(Exception):
    """A config has a preprocessing step that voxcli cannot apply. The message names the step."""


class Sweeps(NamedTuple):
    framework: str
    most: int  # the number of sweeps, not counting the key scan
    near: tuple[float, float] | None = None  # drop a sweep's points this close to its origin in x and y
    pads: bool = False  # repeat a scan that lists no sweeps in their place


class Model(NamedTuple):
    options: Mapping[str, Any] = {}
    columns: tuple[str, ...] | None = None
    sweeps: Sweeps | None = None
    training: Mapping[str, Any] = {}  # the options that differ in training
    refusal: str | None = None
    findings: Findings | None = None  # why the arrays may not be the model's after all


def strict_crop(box: Sequence[float]) -> tuple[float, ...]:
    return tuple(np.array(box, np.float32).tolist())


def inclusive_crop(box: Sequence[float]) -> tuple[float, ...]:
    """The `crop` box that also keeps the points on the faces of `box`."""
    ends, outwards = np.array([box[:3], box[3:6]], np.float32), np.array([[-np.inf], [np.inf]], np.float32)
    return tuple(np.nextafter(ends, outwards).ravel().tolist())


def plane_crop(box: Sequence[float]) -> tuple[float, ...]:
    """The `crop` box equal to OpenPCDet's range mask, which includes its bounds and ignores z."""
    return inclusive_crop((*box[:2], -math.inf, *box[3:5], math.inf))


def openpcdet_loading(
    dataset: str, data: Mapping[str, Any], count: int
) -> tuple[dict[str, Any], Sweeps | None]:
    """The options and sweeps that reproduce an OpenPCDet dataset class.

    `data` is the dataset's config, and `count` the number of columns that its points have once loaded.
    """
    if dataset in ("NuScenesDataset", "LyftDataset"):
        near = (1.5 if dataset == "LyftDataset" else 1.0, 1.0)
        return {}, Sweeps(OPENPCDET, data.get("MAX_SWEEPS", 1) - 1, near)
    if dataset == "KittiDataset":
        return {"camera_view": "auto", "camera_rule": OPENPCDET} if data.get("FOV_POINTS_ONLY") else {}, None
    if dataset == "WaymoDataset":
        if (data.get("SEQUENCE_CONFIG") or {}).get("ENABLED"):
            raise Refusal("SEQUENCE_CONFIG, which merges Waymo's frames")
        squashed = [3] if data.get("POINTS_TANH_DIM") is None else data["POINTS_TANH_DIM"]
        options = {"tanh": tuple(WAYMO_NPY[column] for column in squashed) or None}
        where = {} if data.get("DISABLE_NLZ_FLAG_ON_POINTS") else {"where": "nlz_flag==-1"}
        return {**options, **where}, None
    if dataset == "CustomDataset" or (
        dataset == "ONCEDataset" and count == 4 and not data.get("POINT_PAINTING")
    ):
        return {}, None
    raise Refusal(f"the loader of {dataset or 'its dataset'}")


def minkunet(label_map: Any) -> dict[str, Any]:
    """The options that reproduce MinkUNet's voxelization, which ignores the range in its config."""
    rule = {"rounding": "nearest", "order": "xyz", "rows": "xyz", "origin": (0, 0, 0)}
    return {**rule, "reduce": "first", "first_label": True, "point_map": True, "label_map": label_map}


def cylinder3d(box: Sequence[float], shape: Sequence[int], label_map: Any) -> dict[str, Any]:
    """The options that reproduce Cylinder3D's voxelization.

    Its last cell starts at the end of the range, and holds the points that are clamped to that end.
    """
    low, high = np.array([box[:3], box[3:]], np.float32)
    size = (high - low) / (np.array(shape, np.float32) - 1)
    return {
        "voxel_size": size.tolist(),
        "range": [*low.tolist(), *(low + size.astype(float) * shape).tolist()],
        "last_cells": np.floor((high - low) / size).tolist(),
        "coordinates": "cylindrical",
        "polar": True,
        "order": "xyz",
        "rows": "xyz",
        "reduce": "mean",
        "prepared": "cells",
        "point_map": True,
        "label_map": label_map,
    }


def of_preset(name: str, columns: tuple[str, ...], box: Sequence[float], caps: Mapping[str, Any]) -> Model:
    """A preset's model: MMDetection3D's MinkUNet, or else OpenPCDet's. `caps` are the training limits."""
    dataset = name.partition("-")[0]
    if dataset == "semantickitti":
        from voxcli.steps.label_map import check

        # MMDetection3D counts the classes from 0, and puts the unlabelled last.
        classes = {raw: (trained - 1) % 20 for raw, trained in check(dataset)}
        return Model({**minkunet(dict.fromkeys(range(260), 0) | classes), "features": columns}, columns)
    kind = {"kitti": "Kitti", "nuscenes": "NuScenes", "waymo": "Waymo", "once": "ONCE"}[dataset] + "Dataset"
    data = {"MAX_SWEEPS": 10, "FOV_POINTS_ONLY": True, "DISABLE_NLZ_FLAG_ON_POINTS": True}
    options, sweeps = openpcdet_loading(kind, data, len(columns))
    features = (*columns[:4], "time_lag") if sweeps else columns[:5]
    columns = WAYMO_NPY if dataset == "waymo" else columns
    return Model({**options, "crop": plane_crop(box), "features": features}, columns, sweeps, caps)


# An identity augmentation still turns -0.0 into 0.0, so it is applied to get the same bits.
NO_AUGMENTATION = {"transform": IDENTITY}


def model_or_refusal(found: Findings, read: Callable[..., Model], *arguments: Any) -> Model:
    """Call `read`, and turn a failure into a `Model` with a refusal, so that the config's grid is usable.

    `found` is what the config's keys say against the model that `read` gives.
    """
    try:
        described = read(*arguments)
    except Refusal as refusal:
        return Model(refusal=str(refusal))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return Model(refusal=f"a setting that is missing or malformed ({repr(error)[:100]})")
    return described._replace(refusal=found.refusal(), findings=found)
