"""A TOML file of voxcli's own options."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.options import OPTIONS, Option
from voxcli.settings.config import read_text
from voxcli.settings.defaults import Defaults

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_KEYS = {
    key: one for one in OPTIONS.values() if one.help for key in (one.name.replace("_", "-"), one.flag[2:])
}


def read(path: Path) -> Defaults:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path}: is not valid TOML ({error}); correct that line") from error
    options = {}
    for key, value in table.items():
        option = _KEYS.get(key.lower().replace("_", "-"))
        if option is None or option.name == "config":
            raise UsageError(f"{path}: there is no option {key!r}; choose from {', '.join(sorted(_KEYS))}")
        kind = option.kind._replace(check=functools.partial(_value, option, path.parent))
        options[option.name] = kind.checked(f"{path}: {key}", value)
    return Defaults(str(path), options)


def _value(option: Option, folder: Path, value: Any) -> Any:
    """Text is taken as a flag's would be. A file that is not in the working folder may be in `folder`."""
    if isinstance(value, dict) and option.kind.join:
        value = ",".join(f"{field}={one}" for field, one in value.items())
    if isinstance(value, str) and option.file:
        return str(folder / value) if os.path.isfile(folder / value) and not os.path.exists(value) else value
    return option.kind.check(option.kind.parse(value) if isinstance(value, str) else value)
