"""OpenPCDet's YAML configs, of a model or of a dataset."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from voxcli.errors import DataError
from voxcli.settings.config import merged, read_text
from voxcli.settings.defaults import GIVE_FLAGS, Defaults, Unknown, dataset_columns
from voxcli.settings.frameworks.backbones import USUAL, described, of_openpcdet
from voxcli.settings.frameworks.model import WAYMO_NPY, model_or_refusal
from voxcli.settings.frameworks.openpcdet_checkout import checkout_doubts
from voxcli.settings.frameworks.openpcdet_keys import (
    HARD,
    MASK,
    PLACEHOLDER,
    STEPS_WITH_NO_EFFECT,
    findings_of,
)
from voxcli.settings.frameworks.openpcdet_model import masks_height, model_of
from voxcli.support.bounded_yaml import load_yaml

# The grid drops the points that the mask would, and any order is one that a shuffle could give.
_COVERED = (MASK, *STEPS_WITH_NO_EFFECT)
_GRID_STEPS = (HARD, PLACEHOLDER, "calculate_grid_size")


def read(path: Path) -> Defaults:
    config = _load(path, ())
    data = config.get("DATA_CONFIG", config)
    steps = {step["NAME"]: step for step in data.get("DATA_PROCESSOR") or ()}
    voxels: dict[str, Any] = next((steps[name] for name in _GRID_STEPS if name in steps), {})
    options = {
        "voxel_size": voxels.get("VOXEL_SIZE", Unknown("it has no transform_points_to_voxels step")),
        "range": data.get("POINT_CLOUD_RANGE", Unknown("it has no POINT_CLOUD_RANGE")),
    }
    caps = {
        "max_points": voxels.get("MAX_POINTS_PER_VOXEL"),
        "max_voxels": _at_test_time(voxels.get("MAX_NUMBER_OF_VOXELS")),
    }
    dataset = str(data.get("DATASET", ""))
    columns, used = _layout(dataset, data.get("POINT_FEATURE_ENCODING"))
    found = findings_of(config)
    if (doubts := checkout_doubts(path, data)) is not None:  # the code says more than the model's name
        found.doubts = doubts
    return Defaults(
        str(path),
        options,
        caps,
        columns,
        used,
        detection=True,
        unit_intensity=dataset == "KittiDataset",
        left_out=(*_steps_left_out(data, steps), *found.refused),
        model=model_or_refusal(found, model_of, config, columns),
        names_tables=True,
        backbone=described(of_openpcdet, config) if "MODEL" in config else USUAL,
    )


def _load(path: Path, including: tuple[Path, ...]) -> dict[str, Any]:
    try:
        config = load_yaml(read_text(path, including))
    except yaml.YAMLError as error:
        raise DataError(
            f"{path}: is not valid YAML ({' '.join(str(error).split())}); correct that line"
        ) from error
    if not isinstance(config, dict):
        raise DataError(f"{path}: holds no OpenPCDet settings; {GIVE_FLAGS}")
    config = _with_base(config, path, including)
    if "DATA_CONFIG" in config:
        config["DATA_CONFIG"] = _with_base(config["DATA_CONFIG"], path, including)
    return config


def _with_base(section: dict[str, Any], path: Path, including: tuple[Path, ...]) -> dict[str, Any]:
    section = dict(section)
    base = section.pop("_BASE_CONFIG_", None)
    if base is None:
        return section
    # OpenPCDet opens the base from the folder it runs in, tools/, which is above the config.
    candidates = [*(folder / base for folder in path.absolute().parents), Path(base)]
    found = next((candidate for candidate in candidates if candidate.is_file()), Path(base))
    return merged(_load(found, (*including, path)), section)


def _at_test_time(value: Any) -> Any:
    return value["test"] if isinstance(value, dict) else value


def _layout(dataset: str, encoding: dict[str, Any] | None) -> tuple[tuple[str, ...] | None, list[int] | None]:
    if not encoding:
        return None, None
    source = list(encoding["src_feature_list"])
    used = [0, 1, 2, *(source.index(name) for name in encoding["used_feature_list"] if name in source[3:])]
    # These datasets' loaders add or drop columns, so the feature list is not the files' layout.
    if dataset == "WaymoDataset":  # the sixth of several frames is their time, which no file has
        return WAYMO_NPY, [position for position in used if position < 5]
    if dataset in ("NuScenesDataset", "LyftDataset"):
        return dataset_columns(dataset, 5), [position for position in used if position < 5]
    return tuple(source), used


def _steps_left_out(data: dict[str, Any], steps: dict[str, Any]) -> list[str]:
    present = {
        f"MAX_SWEEPS (merging {data.get('MAX_SWEEPS')} sweeps)": data.get("MAX_SWEEPS", 1) > 1,
        "SEQUENCE_CONFIG (merging frames)": (data.get("SEQUENCE_CONFIG") or {}).get("ENABLED"),
        "FOV_POINTS_ONLY (the camera-view crop)": data.get("FOV_POINTS_ONLY"),
        "MASK_Z (the crop in z)": masks_height(data.get("DATA_PROCESSOR") or []),
        "the Waymo loader's tanh of the intensity": data.get("DATASET") == "WaymoDataset",
    }
    others = [name for name in steps if name not in (*_COVERED, *_GRID_STEPS)]
    return [*(name for name, asked in present.items() if asked), *others]
