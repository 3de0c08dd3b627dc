"""Settings from flags, a config file and a preset, merged in that order of precedence."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from voxcli.cloud import default_names
from voxcli.errors import DataError, NoVoxelSize, UsageError
from voxcli.grid import Grid
from voxcli.io.columns import layout_of
from voxcli.io.reading import Reading
from voxcli.options.table import DOWNSAMPLE, OPTIONS, READ, VOXELIZE, is_stated, options_in, taken_by
from voxcli.request import FIELDS, Request
from voxcli.settings.defaults import Defaults, Unknown, from_preset
from voxcli.settings.frameworks.model import Model
from voxcli.settings.model_warnings import (
    grid_warnings,
    model_notes,
    override_warnings,
)
from voxcli.settings.unused import idle_warnings, not_taken_warnings, not_used
from voxcli.settings.values import LabelSource, Settings, default_search

_FILES = {"config", *(name for name, option in OPTIONS.items() if option.file)}
_OF_A_SIZED_GRID = ("voxel_size", "range", "origin")
# The first of a pair puts an end to a weaker layer's second.
_RIVALS = (
    *(("range", "origin"), ("origin", "range"), ("reduce", "stats"), ("features", "stats")),
    *(("resolution", name) for name in _OF_A_SIZED_GRID),
    *((name, "resolution") for name in _OF_A_SIZED_GRID),
)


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
    taken = OPTIONS.keys() if operation is None else taken_by(operation)
    model = _model(given, layers) if "model_input" in taken else None
    options = _options(given, layers, model, takes_caps="hard" in taken)
    grid = _grid(options, given, operation)
    layout = next((layer for layer in reversed(layers) if layer.columns or layer.used_columns), None)
    if model is not None and layout is not None:
        layout = layout._replace(columns=model.columns, names_tables=True)
    reading = _reading(options, layout)
    if layout is not None and "features" not in options:
        options["features"] = _used_features(layout, reading)
    options.setdefault("padded", not options.get("no_voxels"))
    request = Request(grid, **{name: options[name] for name in FIELDS.keys() & options.keys() & taken})
    if request.deskew and not request.needs_poses:
        raise UsageError("--deskew needs to know where the sensor was; give --poses as well")

    labels = LabelSource.of(options.get("labels"), default_search(request, bool(options.get("no_labels"))))
    notes = model_notes(layers, request) if model is None and not request.stats else []
    if "voxel_size" in stated and request.target_points is not None:
        warnings.append(not_used("voxel_size", "--target-points finds one"))
    if not any(layer.caps or layer.model for layer in layers):
        idle = [name for name in ("hard", "training") if name in stated and name in taken]
        warnings += [not_used(name, "there is no preset or config to take caps from") for name in idle]
    if model is not None:
        warnings += override_warnings(layers, model, options, own.keys() & taken_by(operation or VOXELIZE))
    warnings += grid_warnings(grid, given, layers)
    unit_intensity = any(layer.unit_intensity for layer in layers)
    named = {
        name: os.fspath(value)
        for name, value in options.items()
        if name in _FILES and isinstance(value, str | os.PathLike)
    }
    files = {name: path for name, path in named.items() if os.path.isfile(path)}
    settings = Settings(
        request,
        reading,
        labels,
        frozenset(stated).intersection(taken),
        notes=tuple(notes),
        unit_intensity=unit_intensity,
        memory_limit=options.get("memory_limit"),
        source_rows=bool(options.get("source_rows")),
        side_files=files,
        sweeps=model and model.sweeps,
        infos=options.get("infos"),
        operation=operation,
    )
    return dataclasses.replace(settings, warnings=(*warnings, *idle_warnings(settings)))


def _grid(options: dict[str, Any], given: Mapping[str, Any], operation: str | None) -> Grid:
    """Also takes `target_points` out of the options where a voxel size goes before it."""
    if operation == READ:
        options.update(voxel_size=1, range=None, origin=None, resolution=None)
    if "target_points" in options:
        if "voxel_size" in given and "target_points" in given:
            raise UsageError("give --voxel-size or --target-points, not both")
        if "voxel_size" in given or operation not in (None, DOWNSAMPLE):
            del options["target_points"]
        else:
            options["voxel_size"] = 1  # stands in until the search has run
    if "voxel_size" not in options and "resolution" not in options:
        others = "--resolution, " if operation in (None, VOXELIZE) else ""
        raise NoVoxelSize(f"the voxel size is missing; give --voxel-size, {others}--preset or --config")
    grid = Grid(**{name: options.get(name) for name in options_in("grid")})
    if operation not in (None, VOXELIZE):
        grid.require_voxel_size(operation)
    return grid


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
    if layer.model.findings is not None:
        layer.model.findings.require_none(layer.source, asked.get("ignore_key") or ())
    if layer.model.sweeps and any(asked.get(name) is not None for name in ("poses", "sweeps", "ahead")):
        raise UsageError("the model takes its sweeps from --infos; leave out --poses, --sweeps and --ahead")
    return layer.model._replace(
        options={**layer.model.options, **(layer.model.training if asked.get("training") else {})}
    )


def _layers(given: Mapping[str, Any]) -> list[Defaults]:
    """The preset and the config, weakest first."""
    layers = []
    if "config" in given:
        from voxcli.settings.config import read_config

        layers.append(read_config(given["config"]))
    name = given.get("preset") or (layers[0].options.get("preset") if layers else None)
    return [from_preset(name), *layers] if name else layers


def _options(
    given: Mapping[str, Any], layers: list[Defaults], model: Model | None, takes_caps: bool
) -> dict[str, Any]:
    every_layer = [*(layer.options for layer in layers), given]
    hard, training = (
        takes_caps and any(one.get(name) for one in every_layer) for name in ("hard", "training")
    )
    merged: dict[str, Any] = {}
    ranked = [{**(_caps(layer, training) if hard else {}), **layer.options} for layer in layers]
    if model is not None:  # over the framework's own config, and under a TOML file's keys
        place = max(place for place, layer in enumerate(layers, 1) if layer.model)
        ranked.insert(place, {**model.options, "dtype": "float32"})
    for options in [*ranked, given]:
        for name, rival in _RIVALS:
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
    if training and not hard and not any(options.get("model_input") for options in every_layer):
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
    names = default_names(columns) if isinstance(columns, int) else layout_of(tuple(columns)).fields
    if not all(isinstance(position, int) and 0 <= position < len(names) for position in used):
        raise DataError(
            f"{layout.source}: uses more columns than the {len(names)} there are; give --features"
        )
    return tuple(names[position] for position in used)
