"""Warnings that a result is not what a preset's or a config's model would get, or could take."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from voxcli.grid import Grid
from voxcli.options.table import OPTIONS
from voxcli.request import Request
from voxcli.settings.defaults import Defaults
from voxcli.settings.frameworks.model import Model
from voxcli.settings.presets import presets
from voxcli.support.words import listed
from voxcli.warning import UsageWarning

# A model that does not set one of these has its default, so any other value gives other arrays.
_OF_THE_MODEL = (
    *("voxel_size", "range", "origin", "dtype", "reduce", "features", "order", "max_points", "max_voxels"),
    *("rounding", "coordinates", "clamp", "ignore_label", "mixed_labels"),
    *("where", "scale", "min_range", "max_range", "drop_box", "transform"),
)


def override_warnings(
    layers: list[Defaults], model: Model, options: Mapping[str, Any], stated: Collection[str]
) -> list[UsageWarning]:
    """One line if the user has changed something that makes the model's input what it is."""
    layer = next(layer for layer in reversed(layers) if layer.model)
    theirs = {**layer.options, **model.options, "dtype": "float32"}
    theirs.update({"range": None} if "origin" in theirs else {})
    if theirs.get("camera_view") == "auto":  # which leaves open where the calibration is
        del theirs["camera_view"]
    changed = [
        option.flag
        for name, option in OPTIONS.items()
        if name in stated
        and (name in _OF_THE_MODEL or theirs.get(name) is not None)
        and _differs(options.get(name), theirs.get(name), name)
    ]
    if not changed:
        return []
    verb = "overrides" if len(changed) == 1 else "override"
    cause = f"{listed(changed)} {verb} {layer.source}, so the framework would give other arrays"
    return [UsageWarning("model-overridden", cause)]


def model_notes(layers: list[Defaults], request: Request) -> list[UsageWarning]:
    """Without `--model-input`: one line on what the preset's or config's model would get besides."""
    layer = next((layer for layer in reversed(layers) if layer.model), None)
    if layer is None or layer.model is None:
        return []
    steps = [
        *dict.fromkeys(layer.left_out),
        *(["the model's caps"] if layer.caps.get("max_points") and not request.hard else []),
    ]
    if not steps and not layer.model.refusal and layer.model.options.get("prepared") is None:
        return []
    cause = f"this is not the model's input, as it lacks {listed(steps) or 'the points'}"
    if layer.model.sweeps and "ring" in (request.features or layer.columns or ()):
        cause += "; in one raw scan, column five is the ring, not time"
    refusal = layer.model.refusal
    fix = f"--model-input cannot apply {refusal}" if refusal else "give --model-input for that"
    return [UsageWarning("not-model-input", cause, fix, layer.source)]


def _differs(value: Any, own: Any, name: str) -> bool:
    option = OPTIONS[name]
    ours, theirs = (option.default if one is None else option.kind.check(one) for one in (value, own))
    return ours != theirs


def _changes_grid(given: Mapping[str, Any], layers: list[Defaults]) -> bool:
    """Whether the user has given a voxel size or a range, in place of the model's own."""
    own = [given, *(layer.options for layer in layers if layer.model is None)]
    return any("voxel_size" in options or "range" in options for options in own)


def grid_warnings(grid: Grid, given: Mapping[str, Any], layers: list[Defaults]) -> list[UsageWarning]:
    """By the config's own backbone, or else by a rule of thumb, which published grids need not follow."""
    backbone = next((layer.backbone for layer in reversed(layers) if layer.backbone), None)
    if grid.resolution is not None:
        return []
    if backbone is None and not (any(layer.detection for layer in layers) and _changes_grid(given, layers)):
        return []
    from voxcli.settings.frameworks.backbones import USUAL, backbone_warnings

    backbone = backbone or USUAL
    if backbone is USUAL and any(grid == one.grid for one in presets().values()):
        return []
    return list(backbone_warnings(grid, backbone))
