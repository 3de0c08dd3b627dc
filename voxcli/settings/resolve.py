"""Settings from flags, a config file and a preset, merged in that order of precedence."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import Any

from voxcli.cloud import default_names
from voxcli.errors import DataError, UsageError
from voxcli.grid import Grid, make_lattice
from voxcli.io import Reading
from voxcli.options import DOWNSAMPLE, OPTIONS, READ, VOXELIZE, is_stated, taken_by
from voxcli.request import FIELDS, Request
from voxcli.settings import LabelSource, Settings, default_search
from voxcli.settings.defaults import Defaults, Unknown, from_preset
from voxcli.settings.model import Model
from voxcli.settings.presets import presets
from voxcli.settings.unused import idle_warnings, not_taken_warnings

_FILES = {"config", *(name for name, option in OPTIONS.items() if option.file)}

# A model that does not set one of these has its default, so any other value gives other arrays.
_OF_THE_MODEL = (
    *("voxel_size", "range", "origin", "dtype", "reduce", "features", "order", "max_points", "max_voxels"),
    *("rounding", "coordinates", "clamp", "ignore_label", "mixed_labels"),
)

# A detection backbone halves the grid up to four times, and joins the scales again.
_BACKBONE_STRIDE = 16


def resolve(flags: Mapping[str, Any], operation: str | None) -> Settings:
    """Settings from options by their names, where None stands for one that was not given.

    Options that the `operation` does not take are left out, with a warning for those that the user gave.
    With no operation, all are kept.
    """
    given = {name: value for name, value in flags.items() if value is not None and name in OPTIONS}
    layers = _layers(given)
    own = {**(layers[-1].options if layers and layers[-1].is_the_users else {}), **given}
    stated = [name for name, value in own.items() if is_stated(name, value)]
    warnings = [] if operation is None else not_taken_warnings(stated, operation)
    takes_model = operation is None or "model_input" in taken_by(operation)
    model = _model(given, layers) if takes_model else None
    options = _options(given, layers, model)
    if operation == READ:
        options.update(voxel_size=1, range=None, origin=None)
    if "target_points" in options:
        if "voxel_size" in given and "target_points" in given:
            raise UsageError("give --voxel-size or --target-points, not both")
        if "voxel_size" in given or operation not in (None, DOWNSAMPLE):
            del options["target_points"]
        else:
            options["voxel_size"] = 1  # stands in until the search has run
    if "voxel_size" not in options:
        raise UsageError("the voxel size is missing; give --voxel-size, --preset or --config")
    grid = Grid(options["voxel_size"], options.get("range"), options.get("origin"))
    layout = next((layer for layer in reversed(layers) if layer.columns or layer.used_columns), None)
    if model is not None and layout is not None:
        layout = layout._replace(columns=model.columns, names_tables=True)
    reading = _reading(options, layout)
    if layout is not None and "features" not in options:
        options["features"] = _used_features(layout, reading)
    options.setdefault("padded", not options.get("no_voxels"))
    request = Request(grid, **{name: options[name] for name in FIELDS.keys() & options.keys()})

    labels = LabelSource.of(options.get("labels"), default_search(request, bool(options.get("no_labels"))))
    notes = _model_notes(layers, request) if model is None else []
    if model is not None:
        warnings += _override_warnings(layers, model, options, own.keys() & taken_by(operation or VOXELIZE))
    if any(layer.detection for layer in layers) and _changes_grid(given, layers):
        notes += _backbone_warnings(grid)
    unit_intensity = any(layer.unit_intensity for layer in layers)
    named = {
        name: os.fspath(value)
        for name, value in options.items()
        if name in _FILES and isinstance(value, str | os.PathLike)
    }
    files = {name: path for name, path in named.items() if os.path.isfile(path)}
    settings = Settings(
        request if operation is None else request.for_operation(operation),
        reading,
        labels,
        frozenset(stated) if operation is None else taken_by(operation).intersection(stated),
        notes=tuple(notes),
        unit_intensity=unit_intensity,
        memory_limit=options.get("memory_limit"),
        source_rows=bool(options.get("source_rows")),
        side_files=files,
        sweeps=model and model.sweeps,
        infos=options.get("infos"),
    )
    return dataclasses.replace(settings, warnings=(*warnings, *idle_warnings(settings)))


def _model(given: Mapping[str, Any], layers: list[Defaults]) -> Model | None:
    """The config's, or else the preset's, if its exact input is asked for."""
    asked = {**(layers[-1].options if layers else {}), **given}
    if not asked.get("model_input"):
        if asked.get("infos") is not None:
            raise UsageError("--infos lists a model's sweeps; give it with --model-input")
        return None
    layer = next((layer for layer in reversed(layers) if layer.model), None)
    if layer is None or layer.model is None:
        raise UsageError("--model-input needs a model; give a framework's --config, or the --preset of one")
    if layer.model.refusal:
        raise DataError(
            f"{layer.source}: --model-input cannot apply {layer.model.refusal}; prepare the points with the "
            "framework, and leave --model-input out"
        )
    if layer.model.sweeps and any(asked.get(name) is not None for name in ("poses", "sweeps", "ahead")):
        raise UsageError("the model takes its sweeps from --infos; leave out --poses, --sweeps and --ahead")
    return layer.model._replace(
        options={**layer.model.options, **(layer.model.training if asked.get("training") else {})}
    )


def _override_warnings(
    layers: list[Defaults], model: Model, options: Mapping[str, Any], stated: Collection[str]
) -> list[str]:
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
    return [f"{', '.join(changed)} overrides {layer.source}, so this is not its model's input"]


def _model_notes(layers: list[Defaults], request: Request) -> list[str]:
    """Without `--model-input`: one line on what the preset's or config's model would get besides."""
    layer = next((layer for layer in reversed(layers) if layer.model), None)
    if layer is None or layer.model is None:
        return []
    steps = [
        *dict.fromkeys(layer.left_out),
        *(["its caps"] if layer.caps.get("max_points") and not request.hard else []),
    ]
    if not steps and not layer.model.refusal and layer.model.options.get("prepared") is None:
        return []
    note = (
        f"{layer.source}: this is not the model's input, which takes {', '.join(steps) or 'the points too'}"
    )
    if layer.model.sweeps and "ring" in (request.features or layer.columns or ()):
        note += "; in one raw scan, column five is the ring, not time"
    refusal = layer.model.refusal
    return [
        f"{note}; --model-input cannot apply {refusal}" if refusal else f"{note}; give --model-input for that"
    ]


def _differs(value: Any, own: Any, name: str) -> bool:
    option = OPTIONS[name]
    ours, theirs = (option.default if one is None else option.kind.check(one) for one in (value, own))
    return ours != theirs


def _layers(given: Mapping[str, Any]) -> list[Defaults]:
    """The preset and the config, weakest first."""
    layers = []
    if "config" in given:
        from voxcli.settings.config import read_config

        layers.append(read_config(given["config"]))
    name = given.get("preset") or (layers[0].options.get("preset") if layers else None)
    return [from_preset(name), *layers] if name else layers


def _options(given: Mapping[str, Any], layers: list[Defaults], model: Model | None) -> dict[str, Any]:
    stated = [*(layer.options for layer in layers), given]
    hard = any(options.get("hard") for options in stated)
    merged: dict[str, Any] = {}
    training = any(options.get("training") for options in stated)
    ranked = [{**(_caps(layer, training) if hard else {}), **layer.options} for layer in layers]
    if model is not None:  # over the framework's own config, and under a TOML file's keys
        place = max(place for place, layer in enumerate(layers, 1) if layer.model)
        ranked.insert(place, {**model.options, "dtype": "float32"})
    for options in [*ranked, given]:
        for name, rival in (("range", "origin"), ("origin", "range")):
            if name in options:
                merged.pop(rival, None)
        merged.update({name: value for name, value in options.items() if value is not None})
    unknown = {name: value for name, value in merged.items() if isinstance(value, Unknown)}
    if unknown:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in unknown)
        first = next(iter(unknown.values()))
        raise DataError(f"{layers[-1].source}: {first.reason}; give {first.fix or flags} as well")
    if hard and not {"max_points", "max_voxels"} & merged.keys():
        cause = f"{layers[-1].source} has no caps" if layers else "there is no --preset or --config"
        fix = "give --max-points and --max-voxels"
        if layers and layers[-1].model:
            fix = "its model keeps every point, so leave --hard out, and give --model-input for what it takes"
        raise UsageError(f"--hard needs caps, and {cause}; {fix}")
    if training and not hard and not any(options.get("model_input") for options in stated):
        raise UsageError("--training chooses between caps; give it with --hard or --model-input")
    return merged


def _caps(layer: Defaults, training: bool) -> Mapping[str, Any]:
    own = layer.model.training.get("max_voxels") if training and layer.model else None
    if training and own is None and layer.caps.get("max_voxels") is not None:
        raise UsageError(f"{layer.source}: its cap in training is not known; give --max-voxels instead")
    return layer.caps if own is None else {**layer.caps, "max_voxels": own}


def _reading(options: Mapping[str, Any], layout: Defaults | None) -> Reading:
    columns, expected = options.get("columns"), layout.columns if layout else None
    if expected is not None and columns == len(expected):
        columns = expected
    return Reading(
        options.get("format"), columns, expected, expected if layout and layout.names_tables else None
    )


def _used_features(layout: Defaults, reading: Reading) -> tuple[str, ...] | None:
    """A config picks its features by position, so they take the names of whichever layout is in force."""
    used, columns = layout.used_columns, reading.columns or reading.expected_columns
    if used is None:
        return None
    if not isinstance(used, list | tuple | range) or columns is None:
        raise DataError(
            f"{layout.source}: its point layout is not stated plainly; give --columns and --features"
        )
    names = default_names(columns) if isinstance(columns, int) else columns
    if not all(isinstance(position, int) and 0 <= position < len(names) for position in used):
        raise DataError(
            f"{layout.source}: uses more columns than the {len(names)} there are; give --features"
        )
    return tuple(names[position] for position in used)


def _changes_grid(given: Mapping[str, Any], layers: list[Defaults]) -> bool:
    """A model's own grid works as it is."""
    own = [given, *(layer.options for layer in layers if layer.model is None)]
    return any("voxel_size" in options or "range" in options for options in own)


def _backbone_warnings(grid: Grid) -> list[str]:
    # Published models work as they are; Waymo's PointPillars has 468 cells and a shallower backbone.
    if grid.range is None or any(grid == preset.grid for preset in presets().values()):
        return []
    warnings = []
    for axis, cells, low, size in zip(
        "xy", make_lattice(grid, "float32").shape, grid.range, grid.voxel_size, strict=False
    ):
        if cells % _BACKBONE_STRIDE:
            fewer = cells - cells % _BACKBONE_STRIDE
            bounds = " or ".join(
                f"{low + count * size:.10g}" for count in (fewer, fewer + _BACKBONE_STRIDE) if count
            )
            warnings.append(
                f"the grid has {cells} cells in {axis}, and detection backbones need a multiple of "
                f"{_BACKBONE_STRIDE}; end the range at {axis} = {bounds}"
            )
    return warnings
