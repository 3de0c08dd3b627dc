"""Translating an MMDetection3D config's test-time preprocessing into options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from voxcli.settings.defaults import Unknown
from voxcli.settings.frameworks import model as recipes
from voxcli.settings.frameworks.mmdet3d_keys import STEPS_WITH_NO_EFFECT
from voxcli.settings.frameworks.model import MMDETECTION3D, Model, Refusal, Sweeps

_DATASETS = ("KittiDataset", "NuScenesDataset", "LyftDataset", "WaymoDataset", "SemanticKittiDataset")
# The steps that change the points, in the only order in which voxcli can apply them.
_ORDER = ("LoadPointsFromFile", "LoadPointsFromMultiSweeps", "GlobalRotScaleTrans", "PointsRangeFilter")


def _known(value: Any) -> Any:
    """Returns `value`, or raises `Refusal` if any part of it is `Unknown`."""
    if isinstance(value, Unknown):
        raise Refusal(f"a setting that is not stated plainly ({value.reason})")
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _known(part)
    return value


def _part(holder: Any, *keys: str) -> Any:
    for key in keys:
        holder = (holder if isinstance(holder, dict) else _known(holder) or {}).get(key)
    return holder


def model_of(config: dict[str, Any], steps: Sequence[Any], columns: tuple[str, ...] | None) -> Model:
    dataset, preprocessor = (
        _part(config, "test_dataloader", "dataset"),
        _part(config, "model", "data_preprocessor"),
    )
    if _known(_part(dataset, "type")) not in _DATASETS or _part(dataset, "pipeline") is None:
        raise Refusal(f"the loader of {_part(dataset, 'type') or 'a config with no test_dataloader'}")
    if (name := _known(_part(preprocessor, "type"))) != "Det3DDataPreprocessor":
        raise Refusal(f"its data_preprocessor, {name}")
    options, sweeps = _loading(steps, columns)
    if dataset["type"] == "KittiDataset" and "reduced" in str(_known(_part(dataset, "data_prefix", "pts"))):
        options.update(camera_view="auto", camera_rule=MMDETECTION3D)
    label_map = None
    if any(step["type"] == "PointSegClassMapping" for step in steps):
        classes = _known(_part(dataset, "metainfo"))
        label_map = (
            dict.fromkeys(range(min(classes["max_label"], 1 << 16) + 1), 0) | classes["seg_label_mapping"]
        )

    layer = _known(_part(preprocessor, "voxel_layer") or _part(preprocessor, "voxelize_cfg"))
    if "voxelize_cfg" in preprocessor and _part(config, "model", "type") == "BEVFusion":
        options.update(order="xyz", reduce="mean")
    elif not (layer and _known(_part(preprocessor, "voxel"))):
        raise Refusal("a model that takes no voxels")
    kind, training = _known(preprocessor.get("voxel_type", "hard")), {}
    caps = layer.get("max_voxels", 20_000)
    caps = caps if isinstance(caps, list) else [caps, caps]
    if kind == "minkunet":
        options.update(recipes.minkunet(label_map))
        training = {"sample_voxels": _known(preprocessor.get("max_voxels"))}
    elif kind == "cylindrical" and "grid_shape" in layer:
        options.update(recipes.cylinder3d(layer["point_cloud_range"], layer["grid_shape"], label_map))
        options["features"] = ("radius", "angle", "z", "x", "y", *options["features"][3:])
    elif kind == "dynamic" and -1 in (layer["max_num_points"], caps[1]):
        options.update(prepared="cells", reduce="mean", point_map=True)
    elif kind == "hard" and -1 not in (layer["max_num_points"], *caps):
        options.update(max_points=layer["max_num_points"], max_voxels=caps[1])
        options["prepared"] = "cells" if "points_encoder" in config["model"] else None  # PV-RCNN's
        training = {"max_voxels": caps[0]}
    else:
        raise Refusal(f"voxel_type={kind!r} with this voxel_layer")
    return Model(options, columns, sweeps, training)


def _loading(steps: Sequence[Any], columns: tuple[str, ...] | None) -> tuple[dict[str, Any], Sweeps | None]:
    found: dict[str, Any] = {}
    wrapped = False
    for step in steps:
        name = _known(_part(step, "type"))
        if name == "MultiScaleFlipAug3D":
            if _known(step.get("flip")) or _known(step["pts_scale_ratio"]) not in (1, [1]):
                raise Refusal("MultiScaleFlipAug3D, which makes several flipped or scaled inputs")
            wrapped = True
        elif name == "RandomFlip3D":
            if not wrapped and any(
                _known(step.get(f"flip_ratio_bev_{way}")) for way in ("horizontal", "vertical")
            ):
                raise Refusal("a RandomFlip3D at test time")
        elif name in _ORDER:
            if found.keys() & set(_ORDER[_ORDER.index(name) :]):
                raise Refusal(f"{name} at this place in the pipeline")
            found[name] = _known(step)
        elif name not in (*STEPS_WITH_NO_EFFECT, "PointSegClassMapping"):
            raise Refusal(name)
    load, more, turn, crop = map(found.get, _ORDER)
    if (
        load is None
        or columns is None
        or load.get("coord_type", "LIDAR") != "LIDAR"
        or load.get("shift_height")
    ):
        raise Refusal("a LoadPointsFromFile that is not of plain lidar points")
    features, sweeps = used_columns(columns, load.get("use_dim", 3)), None
    squashed = [features[at] for at, key in ((3, "norm_intensity"), (4, "norm_elongation")) if load.get(key)]
    if more is not None:
        if squashed or features != columns[: more.get("load_dim", 5)] or len(features) != len(columns):
            raise Refusal("a LoadPointsFromMultiSweeps whose columns are not the key scan's")
        near = (1.0, 1.0) if more.get("remove_close") else None
        sweeps = Sweeps(MMDETECTION3D, more.get("sweeps_num", 10), near, bool(more.get("pad_empty_sweeps")))
        features = used_columns((*features[:4], "time_lag", *features[5:]), more.get("use_dim", [0, 1, 2, 4]))
    if features[:3] != ("x", "y", "z"):
        raise Refusal("a use_dim that does not start with 0, 1, 2")
    options: dict[str, Any] = {"features": features, "tanh": squashed or None}
    if turn is not None:
        still = turn.get("rot_range") in (0, [0, 0]) and turn.get("translation_std", 0) in (0, [0, 0, 0])
        if not still or not (wrapped or turn.get("scale_ratio_range") == [1, 1]):
            raise Refusal("a random GlobalRotScaleTrans at test time")
        options.update(recipes.NO_AUGMENTATION)
    if crop is not None:
        options["crop"] = recipes.strict_crop(crop["point_cloud_range"])
    return options, sweeps


def used_columns(columns: Sequence[Any], use_dim: Any) -> tuple[Any, ...]:
    return tuple(columns[position] for position in (range(use_dim) if isinstance(use_dim, int) else use_dim))
