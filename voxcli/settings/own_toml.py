"""A TOML file of voxcli's own options."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.options.values import parse_columns, parse_factor, parse_names, parse_numbers, parse_size
from voxcli.settings.config import read_text
from voxcli.settings.defaults import Defaults

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_NUMBERS = ("voxel_size", "range", "origin")
_CHOICES = ("preset", "format", "reduce", "order", "dtype", "mixed_labels", "backend")
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_NUMBERS, (list, float, int, str)),
    **dict.fromkeys((*_CHOICES, "where", "labels", "device"), (str,)),
    **dict.fromkeys(("max_points", "max_voxels", "shuffle", "ignore_label", "threads"), (int,)),
    **dict.fromkeys(("hard", "point_map", "no_voxels", "dense"), (bool,)),
    "features": (list, str),
    "columns": (list, int, str),
    "scale": (dict,),
    "memory_limit": (str, int),
}


def read(path: Path) -> Defaults:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path}: is not valid TOML ({error}); correct that line") from error
    options = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in _KINDS:
            raise UsageError(f"{path}: there is no option {key!r}; choose from {', '.join(sorted(_KINDS))}")
        try:
            options[name] = _value(name, value)
        except ValueError as error:
            raise UsageError(f"{path}: {key} cannot be {value!r}; {error}") from None
    return Defaults(str(path), options)


def _value(name: str, value: Any) -> Any:
    if type(value) not in _KINDS[name]:
        raise ValueError(f"give a value of type {' or '.join(kind.__name__ for kind in _KINDS[name])}")
    if name == "scale":
        return {field: parse_factor(str(factor)) for field, factor in value.items()}
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if name in _NUMBERS:
        return parse_numbers(text)
    if name == "features":
        return parse_names(text)
    if name == "memory_limit":
        return parse_size(text)
    if name == "columns":
        return parse_columns(text)
    return value.lower() if name in _CHOICES else value
