"""`--config`: finds the reader for a config file, and what the readers share."""

from __future__ import annotations

import contextlib
import contextvars
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from voxcli.errors import DataError, UsageError, VoxcliError
from voxcli.settings.defaults import GIVE_FLAGS, Defaults

MAX_BYTES = 4 << 20
# Limits on a config together with all the base configs that it inherits from.
_LIMITS = {"files": 256, "bytes": 2 * MAX_BYTES, "values": 200_000}
_LEFT: contextvars.ContextVar[dict[str, int] | None] = contextvars.ContextVar("left", default=None)

_READERS = {
    ".yaml": "frameworks.openpcdet",
    ".yml": "frameworks.openpcdet",
    ".py": "frameworks.mmdet3d",
    ".toml": "own_toml",
}


class _LimitExceeded(Exception):
    """A config exceeded a limit. This is not a `DataError`, which a reader might take for one bad value."""


@contextlib.contextmanager
def bounded(path: Path | str) -> Iterator[None]:
    """Enforce `_LIMITS` on what `spend` counts in the block. A short config can expand exponentially."""
    if _LEFT.get() is not None:
        yield
        return
    token = _LEFT.set(dict(_LIMITS))
    try:
        yield
    except _LimitExceeded as spent:
        raise DataError(
            f"{path}: with its bases it comes to over {_LIMITS[str(spent)]:,} {spent}; simplify it, or "
            f"{GIVE_FLAGS}"
        ) from None
    finally:
        _LEFT.reset(token)


def spend(amount: int, what: str = "values") -> None:
    if (left := _LEFT.get()) is not None:
        left[what] -= amount
        if left[what] < 0:
            raise _LimitExceeded(what)


def spend_on(value: Any) -> Any:
    """Count the fully expanded size of `value` against the limits, and return `value`."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        parts = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        spend(len(item) // 64 if isinstance(item, str | bytes) else len(parts))
        waiting += parts
    return value


def read_config(path: str) -> Defaults:
    reader = _READERS.get(Path(path).suffix.lower())
    if reader is None:
        raise UsageError(
            f"{path}: is not a known kind of config; give an OpenPCDet .yaml, an MMDetection3D .py or a .toml"
        )
    try:
        with bounded(path):
            return importlib.import_module(f"voxcli.settings.{reader}").read(Path(path))
    except VoxcliError:
        raise
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        OSError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise DataError(
            f"{path}: is not laid out as its framework's configs are ({repr(error)[:200]}); {GIVE_FLAGS}"
        ) from error


def read_text(path: Path, including: Sequence[Path] = ()) -> str:
    """Read a config file within the limits. `including` is the chain of configs that inherit from it."""
    named = f"{including[-1]}: its base {path}" if including else f"{path}:"
    if any(path.resolve() == earlier.resolve() for earlier in including):
        raise DataError(f"{named} leads back to itself; remove the loop")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DataError(
            f"{named} cannot be read ({error.strerror}); check the path, or {GIVE_FLAGS}"
        ) from error
    except UnicodeError as error:
        raise DataError(f"{named} is not UTF-8 text; save it as UTF-8") from error
    if len(text) > MAX_BYTES:
        raise DataError(f"{named} is over {MAX_BYTES >> 20} MiB, so it is not a config; check the path")
    spend(1, "files")
    spend(len(text), "bytes")
    return text


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge `changes` over `base` as both frameworks do: recursively, except mappings marked `_delete_`."""
    spend(len(base) + len(changes))
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict) and not value.get("_delete_"):
            value = merged(base[key], value)
        result[key] = value
    result.pop("_delete_", None)
    return result
