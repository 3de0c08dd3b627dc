"""The table of backends. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib

from voxcli.backends.base import Backend, first_line
from voxcli.errors import BackendError, UsageError, VoxcliError, install_hint

ENTRY_POINT_GROUP = "voxcli.backends"

_BUILT_IN = {
    "numpy": "voxcli.backends.reference:NumpyBackend",
    "cpu": "voxcli.backends.cpu:CpuBackend",
    "torch": "voxcli.backends.torch.plain:TorchBackend",
    "cuda": "voxcli.backends.torch.cuda:CudaBackend",
    "ascend": "voxcli.backends.torch.ascend:AscendBackend",
}
_ALIASES = {"npu": "ascend"}

# These run on a torch device, and each is installed by the pip extra of the same name.
ON_DEVICES = ("torch", "cuda", "ascend")


def _third_party() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, and most runs name a built-in backend

    return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    return [*_BUILT_IN, *sorted(set(_third_party()) - set(_BUILT_IN))]


def known(name: str) -> str:
    """Resolves an alias, and raises `UsageError` unless the name is a backend's or `auto`."""
    name = _ALIASES.get(name, name)
    if name != "auto" and name not in _BUILT_IN and name not in _third_party():
        raise UsageError(f"there is no backend named {name!r}; choose from auto, {', '.join(names())}")
    return name


def create(name: str, device: str | None = None) -> Backend:
    """A new instance of the named backend. Only `auto` ever falls back."""
    if name == "auto":
        try:
            return create("cpu", device)
        except BackendError:
            return create("numpy", device)
    name = known(name)
    location = _BUILT_IN.get(name) or _third_party()[name]
    module, _, attribute = location.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)(device)
    except VoxcliError:
        raise
    except Exception as error:  # a broken install can raise anything while it is imported
        raise BackendError(_explain_failure(name, error)) from error


def _explain_failure(name: str, error: Exception) -> str:
    if name in ON_DEVICES and isinstance(error, ModuleNotFoundError):
        first = ", once CANN and torch are set up as docs/reference/ascend.md says" * (name == "ascend")
        return f"the {name} backend needs {error.name}; {install_hint(name)}{first}"
    return f"the {name} backend failed to load ({first_line(error)}); reinstall its packages"


@functools.cache
def shared(name: str, device: str | None = None) -> Backend:
    """The process's one instance of the named backend."""
    return create(name, device)


def for_tensor(name: str, device: str | None, place: str) -> tuple[str, str | None]:
    """The backend and device for a tensor that is on `place`: unless told otherwise, it stays there."""
    if place == "cpu" or device == "cpu":
        return name, device
    name = "torch" if name == "auto" else _ALIASES.get(name, name)
    return name, device or (place if name in ON_DEVICES else None)
