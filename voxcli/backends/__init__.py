"""The table of backends. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib

from voxcli.backends.base import Backend
from voxcli.errors import BackendError, UsageError, VoxcliError

ENTRY_POINT_GROUP = "voxcli.backends"

_BUILT_IN = {
    "numpy": "voxcli.backends.reference:NumpyBackend",
    "cpu": "voxcli.backends.cpu:CpuBackend",
}
_ALIASES = {"npu": "ascend"}


def _third_party() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, and most runs name a built-in backend

    return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    return [*_BUILT_IN, *sorted(set(_third_party()) - set(_BUILT_IN))]


def create(name: str, device: str | None = None) -> Backend:
    """A new instance of the named backend. Only `auto` ever falls back."""
    if name == "auto":
        try:
            return create("cpu", device)
        except BackendError:
            return create("numpy", device)
    name = _ALIASES.get(name, name)
    location = _BUILT_IN.get(name) or _third_party().get(name)
    if location is None:
        raise UsageError(f"there is no backend named {name!r}; choose from auto, {', '.join(names())}")
    module, _, attribute = location.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)(device)
    except VoxcliError:
        raise
    except Exception as error:  # a broken install can raise anything while it is imported
        raise BackendError(f"the {name} backend failed to load ({error}); reinstall its packages") from error


@functools.cache
def shared(name: str, device: str | None = None) -> Backend:
    """The process's one instance of the named backend."""
    return create(name, device)
