"""MMDetection3D's Python configs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from voxcli.settings.defaults import Defaults, Unknown, dataset_columns
from voxcli.settings.frameworks.backbones import described, of_mmdetection3d
from voxcli.settings.frameworks.mmdet3d_keys import findings_of
from voxcli.settings.frameworks.mmdet3d_model import model_of, used_columns
from voxcli.settings.frameworks.model import model_or_refusal
from voxcli.settings.frameworks.python_config import load

_LAYERS = (
    ("model", "data_preprocessor", "voxel_layer"),
    ("model", "data_preprocessor", "voxelize_cfg"),
    ("model", "pts_voxel_layer"),  # before version 1.1
    ("model", "voxel_layer"),
)
_PIPELINES = (
    ("test_dataloader", "dataset", "pipeline"),
    ("data", "test", "pipeline"),
    ("test_pipeline",),
    ("train_pipeline",),
)
# These change no point.
_BOOKKEEPING = (
    *("LoadPointsFromFile", "LoadAnnotations3D", "MultiScaleFlipAug3D"),
    *("Pack3DDetInputs", "DefaultFormatBundle3D", "Collect3D", "RandomFlip3D"),
)


def read(path: Path) -> Defaults:
    config = load(path)
    layer = _first(config, _LAYERS) or Unknown("its model has no voxel_layer")
    kind = _get(config, "model", "data_preprocessor", "voxel_type")
    options = {
        flag: _plain(_get(layer, key)) or Unknown(f"its voxel_layer has no {key}")
        for flag, key in (("voxel_size", "voxel_size"), ("range", "point_cloud_range"))
    }
    if kind == "cylindrical":
        options = dict.fromkeys(
            options, Unknown("its cells are cylindrical, and follow a rule of its own", "--model-input")
        )
    max_voxels = _plain(_get(layer, "max_voxels")) or 20_000  # the layer's default
    caps = {
        "max_points": _get(layer, "max_num_points"),
        "max_voxels": max_voxels[-1] if isinstance(max_voxels, list) else max_voxels,
    }
    if -1 in caps.values():
        caps = {}

    steps = list(_flatten(_first(config, _PIPELINES) or []))
    loader = next((step for step in steps if _get(step, "type") == "LoadPointsFromFile"), None)
    dataset = str(_get(config, "test_dataloader", "dataset", "type") or _get(config, "dataset_type"))
    columns, used = _layout(dataset, loader)
    sweeps = next((step for step in steps if _get(step, "type") == "LoadPointsFromMultiSweeps"), None)
    if sweeps is not None and isinstance(used, list | range):  # that step selects columns again
        again = _plain(sweeps.get("use_dim", [0, 1, 2, 4]))
        used = again if isinstance(again, Unknown) else used_columns(range(len(columns or used)), again)
    left_out = [name for step in steps if (name := _name(step)) not in _BOOKKEEPING]
    left_out += [key for key in ("norm_intensity", "norm_elongation", "shift_height") if _get(loader, key)]
    if kind == "minkunet":
        left_out.append("voxel_type='minkunet' (it rounds to the nearest cell, where voxcli floors)")
    if "reduced" in str(_get(config, "test_dataloader", "dataset", "data_prefix", "pts")):
        left_out.append("the crop to the camera's view, unless the scan is of velodyne_reduced")
    found = findings_of(config, steps)
    return Defaults(
        str(path),
        options,
        caps,
        columns,
        used,
        detection=kind != "minkunet",
        unit_intensity="kitti" in dataset.lower(),
        left_out=(*left_out, *found.refused),
        model=model_or_refusal(found, model_of, config, steps, columns),
        names_tables=True,
        backbone=described(of_mmdetection3d, config),
    )


def _get(value: Any, *keys: str) -> Any:
    """Look up nested keys. Returns None if a key is missing, or the first `Unknown` on the way."""
    for key in keys:
        if value is None or isinstance(value, Unknown):
            break
        value = value.get(key)
    return value


def _first(config: dict[str, Any], places: tuple[tuple[str, ...], ...]) -> Any:
    return next((found for keys in places if (found := _get(config, *keys)) is not None), None)


def _plain(value: Any) -> Any:
    """The first `Unknown` item of a list, if it has one, and otherwise `value` itself."""
    items = value if isinstance(value, list) else ()
    return next((item for item in items if isinstance(item, Unknown)), value)


def _flatten(pipeline: Any) -> Iterator[Any]:
    for step in pipeline if isinstance(pipeline, list) else [pipeline]:
        yield step
        if isinstance(step, dict) and "transforms" in step:
            for inner in step["transforms"]:
                yield from _flatten(inner)


def _name(step: Any) -> str:
    kind = _get(step, "type")
    if isinstance(kind, Unknown):
        return f"unknown ones ({kind.reason})"
    if kind == "LoadPointsFromMultiSweeps" and isinstance(count := step.get("sweeps_num", 10), int):
        return f"{kind} (merging {count} sweeps)"
    return str(kind)


def _layout(dataset: str, loader: dict[str, Any] | None) -> tuple[tuple[str, ...] | None, Any]:
    if loader is None:
        return None, None
    # The defaults are the loader's own.
    count, used = loader.get("load_dim", 6), _plain(loader.get("use_dim", 3))
    columns = dataset_columns(dataset, count) if isinstance(count, int) and 3 <= count <= 1024 else None
    return columns, range(used) if isinstance(used, int) else used
