"""A TOML file of voxcli's own options."""

from __future__ import annotations

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.options.table import OPTIONS, Option
from voxcli.settings.config import read_text
from voxcli.settings.defaults import Defaults

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The parser's cost grows with the square of a key's parts.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.){0,99}"|'[^'\n]{0,99}')[ \t]*){32}""")
_KEYS = {
    key: one for one in OPTIONS.values() if one.help for key in (one.name.replace("_", "-"), one.flag[2:])
}


def read(path: Path) -> Defaults:
    if _LONG_KEY.search(text := read_text(path)):
        raise DataError(f"{path}: has a key of over 32 parts; name each option as its flag does")
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path}: is not valid TOML ({error}); correct that line") from error
    options = {}
    for key, value in table.items():
        option = _KEYS.get(key.lower().replace("_", "-"))
        if option is None or option.name == "config":
            raise UsageError(f"{path}: there is no option {key!r}; choose from {', '.join(sorted(_KEYS))}")
        kind = option.kind._replace(check=functools.partial(_value, option, path.parent))
        options[option.name] = kind.checked(f"{path}: {key}", value)
    return Defaults(str(path), options, is_the_users=True)


def _value(option: Option, folder: Path, value: Any) -> Any:
    """Text is taken as a flag's would be. A file that is not in the working folder may be in `folder`."""
    if isinstance(value, dict) and option.kind.join:
        value = ",".join(f"{field}={one}" for field, one in value.items())
    if isinstance(value, str) and option.file:
        return str(folder / value) if os.path.isfile(folder / value) and not os.path.exists(value) else value
    return option.kind.check(option.kind.parse(value) if isinstance(value, str) else value)
