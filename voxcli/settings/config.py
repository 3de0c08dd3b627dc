"""`--config`: finds the reader for a config file, and what the readers share."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.settings.defaults import GIVE_FLAGS, Defaults

MAX_BYTES = 4 << 20

_READERS = {".yaml": "openpcdet", ".yml": "openpcdet", ".py": "mmdet3d", ".toml": "own_toml"}


def read_config(path: str) -> Defaults:
    reader = _READERS.get(Path(path).suffix.lower())
    if reader is None:
        raise UsageError(
            f"{path}: is no known kind of config; give an OpenPCDet .yaml, an MMDetection3D .py or a .toml"
        )
    try:
        return importlib.import_module(f"voxcli.settings.{reader}").read(Path(path))
    except (AttributeError, IndexError, KeyError, TypeError, RecursionError) as error:
        raise DataError(
            f"{path}: is not laid out as its framework's configs are ({error!r}); {GIVE_FLAGS}"
        ) from error


def read_text(path: Path, including: Sequence[Path] = ()) -> str:
    """`including` are the files that led here, each the base of the one before."""
    named = f"{including[-1]}: its base {path}" if including else f"{path}:"
    if any(path.resolve() == earlier.resolve() for earlier in including):
        raise DataError(f"{named} leads back to itself; remove the loop")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{named} is over {MAX_BYTES >> 20} MiB, so it is no config; check the path")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(
            f"{named} cannot be read ({error.strerror}); check the path, or {GIVE_FLAGS}"
        ) from error
    except UnicodeError as error:
        raise DataError(f"{named} is not UTF-8 text; save it as UTF-8") from error


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Both frameworks' inheritance: mappings merge unless marked `_delete_`; anything else replaces."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict) and not value.get("_delete_"):
            value = merged(base[key], value)
        result[key] = value
    result.pop("_delete_", None)
    return result
