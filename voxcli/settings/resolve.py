"""Settings from flags, a config file and a preset, merged in that order of precedence."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from voxcli.cloud import Cloud, default_names
from voxcli.errors import DataError, UsageError
from voxcli.grid import Grid, make_lattice
from voxcli.io import Reading
from voxcli.io.scans import Scan
from voxcli.options import OPTIONS
from voxcli.request import FIELDS, Request
from voxcli.settings.defaults import Defaults, Unknown, from_preset
from voxcli.settings.presets import presets

_FILES = {"config", *(name for name, option in OPTIONS.items() if option.file)}

# A detection backbone halves the grid up to four times, and joins the scales again.
_BACKBONE_STRIDE = 16


@dataclass(frozen=True)
class Settings:
    request: Request
    reading: Reading = dataclasses.field(default_factory=Reading)
    labels: Any = None  # a field, a file, a file for each input, or auto
    warnings: tuple[str, ...] = ()
    unit_intensity: bool = False  # the model expects intensities from 0 to 1
    memory_limit: int | None = None  # on the process's peak resident bytes
    workers: int | None = 1  # the processes that share the machine's memory; None for one a core
    source_rows: bool = False
    side_files: Mapping[str, str] = dataclasses.field(default_factory=dict)  # by the options that name them
    finds_labels: bool = True  # where a dataset's layout has them

    def files_read(self, scans: Sequence[Scan]) -> list[str]:
        """No output may be written over any of these."""
        own = (path for scan in scans for path in (scan.path, scan.labels, *scan.files) if path)
        return [*own, *self.side_files.values()]

    def warnings_for(self, cloud: Cloud) -> list[str]:
        """The settings' own warnings, and any about how well `cloud` suits them."""
        warnings = list(self.warnings)
        rescaled = {name.casefold() for name in self.request.scale or ()}
        for name in cloud.names if self.unit_intensity else ():
            if (
                name.casefold().endswith("intensity")
                and name.casefold() not in rescaled
                and (cloud[name] > 1).any()
            ):
                top = 255 if not (cloud[name] > 255).any() else 65535
                warnings.append(
                    f"{cloud.source}: {name} exceeds 1, and KITTI models expect 0 to 1; "
                    f"give --scale {name}=1/{top}"
                )
        return warnings


def resolve(flags: Mapping[str, Any]) -> Settings:
    """Settings from the command line's options, where None stands for one that was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    layers = _layers(given)
    options = _options(given, layers)
    if "target_points" in options:
        if "voxel_size" in given and "target_points" in given:
            raise UsageError("give --voxel-size or --target-points, not both")
        if "voxel_size" in given:
            del options["target_points"]
        else:
            options["voxel_size"] = 1  # stands in until the search has run
    if "voxel_size" not in options:
        raise UsageError("the voxel size is missing; give --voxel-size, --preset or --config")
    grid = Grid(options["voxel_size"], options.get("range"), options.get("origin"))
    layout = next((layer for layer in reversed(layers) if layer.columns or layer.used_columns), None)
    reading = _reading(options, layout)
    if layout is not None and "features" not in options:
        options["features"] = _used_features(layout, reading)
    options.setdefault("padded", not options.get("no_voxels"))
    request = Request(grid, **{name: options[name] for name in FIELDS.keys() & options.keys()})

    warnings = [warning for layer in layers for warning in layer.warnings]
    if any(layer.detection for layer in layers):
        warnings += _backbone_warnings(grid)
    unit_intensity = any(layer.unit_intensity for layer in layers)
    named = {
        name: os.fspath(value)
        for name, value in options.items()
        if name in _FILES and isinstance(value, str | os.PathLike)
    }
    files = {name: path for name, path in named.items() if os.path.isfile(path)}
    labels, limit, rows = options.get("labels"), options.get("memory_limit"), bool(options.get("source_rows"))
    return Settings(
        request,
        reading,
        labels,
        tuple(warnings),
        unit_intensity,
        limit,
        1,
        rows,
        files,
        not options.get("no_labels"),
    )


def _layers(given: Mapping[str, Any]) -> list[Defaults]:
    """The preset and the config, weakest first."""
    layers = []
    if "config" in given:
        from voxcli.settings.config import read_config

        layers.append(read_config(given["config"]))
    name = given.get("preset") or (layers[0].options.get("preset") if layers else None)
    return [from_preset(name), *layers] if name else layers


def _options(given: Mapping[str, Any], layers: list[Defaults]) -> dict[str, Any]:
    stated = [*(layer.options for layer in layers), given]
    hard = any(options.get("hard") for options in stated)
    merged: dict[str, Any] = {}
    for options in [*({**(layer.caps if hard else {}), **layer.options} for layer in layers), given]:
        for name, rival in (("range", "origin"), ("origin", "range")):
            if name in options:
                merged.pop(rival, None)
        merged.update({name: value for name, value in options.items() if value is not None})
    unknown = {name: value for name, value in merged.items() if isinstance(value, Unknown)}
    if unknown:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in unknown)
        raise DataError(f"{layers[-1].source}: {next(iter(unknown.values())).reason}; give {flags} as well")
    if hard and not {"max_points", "max_voxels"} & merged.keys():
        cause = f"{layers[-1].source} has no caps" if layers else "there is no --preset or --config"
        raise UsageError(f"--hard needs caps, and {cause}; give --max-points and --max-voxels")
    return merged


def _reading(options: Mapping[str, Any], layout: Defaults | None) -> Reading:
    columns, expected = options.get("columns"), layout.columns if layout else None
    if expected is not None and columns == len(expected):
        columns = expected
    return Reading(options.get("format"), columns, expected)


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
