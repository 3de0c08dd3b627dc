"""The grids, caps and file layouts of well-known models, from `presets.json`."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from voxcli.errors import UsageError
from voxcli.grid import Grid


class Preset(NamedTuple):
    grid: Grid
    max_points: int | None
    max_voxels: int | None  # at test time
    max_voxels_training: int | None
    columns: tuple[str, ...]
    unit_intensity: bool  # the dataset's intensity runs from 0 to 1
    options: Mapping[str, Any] = {}  # its steps, window and layout


@functools.cache
def presets() -> dict[str, Preset]:
    with open(os.path.join(os.path.dirname(__file__), "presets.json"), encoding="utf-8") as file:
        rows = json.load(file)
    return {
        name: Preset(Grid(row.pop("voxel_size"), row.pop("range")), columns=tuple(row.pop("columns")), **row)
        for name, row in rows.items()
    }


def preset(name: str) -> Preset:
    try:
        return presets()[name.lower().replace("_", "-")]
    except KeyError:
        raise UsageError(f"there is no preset named {name!r}; choose from {', '.join(presets())}") from None
