"""Settings from flags, a preset and a config file, merged into one object."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.io import Reading
from voxcli.request import Request

_REQUEST_OPTIONS = frozenset(field.name for field in dataclasses.fields(Request)) - {"grid"}


@dataclass(frozen=True)
class Settings:
    request: Request
    reading: Reading
    labels: str | None = None  # a field or a file
    warnings: tuple[str, ...] = ()


def resolve(flags: Mapping[str, Any]) -> Settings:
    """Settings from the command line's options, where None stands for one that was not given."""
    options = {name: value for name, value in flags.items() if value is not None}
    if "voxel_size" not in options:
        raise UsageError("the voxel size is missing; give --voxel-size, --preset or --config")
    grid = Grid(options["voxel_size"], options.get("range"), options.get("origin"))
    request = Request(grid, **{name: options[name] for name in _REQUEST_OPTIONS & options.keys()})
    return Settings(request, Reading(options.get("format"), options.get("columns")), options.get("labels"))
