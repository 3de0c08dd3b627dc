"""Pickles name the module of each class and function, so the modules that have moved stay findable."""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any

# Each held public names in some release, and `voxcli` itself has them all.
_MODULES = (
    *("engine", "engine.collation", "occupancy_grids", "occupancy_grids.result"),
    *("thinning", "thinning.memory", "io.result"),
)


def public_name(name: str) -> Any:
    """A module's `__getattr__` that finds what has moved out of it."""
    package = importlib.import_module("voxcli")
    if name not in package.__all__ or name.startswith("_"):
        raise AttributeError(name)
    return getattr(package, name)


def keep_findable() -> None:
    for name in _MODULES:
        module = sys.modules[f"voxcli.{name}"] = types.ModuleType(f"voxcli.{name}")
        module.__dict__["__getattr__"] = public_name
