"""Pickles name the module of each class and function, so whatever has moved stays findable."""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any

# Each held public names in some release, and `voxcli` itself has them all.
_MODULES = (
    *("engine", "engine.collation", "occupancy_grids", "occupancy_grids.result"),
    *("thinning", "thinning.memory", "io.result", "settings.model"),
)
# The homes of the other classes that releases have pickled.
_HOMES = {
    "Reading": "io.reading",
    "LasFields": "io.las.reader",
    "Settings": "settings.values",
    "LabelSource": "settings.values",
    "Sweeps": "settings.frameworks.model",
}


def find(name: str) -> Any:
    """A module's `__getattr__` that finds what has moved out of it."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"voxcli.{_HOMES[name]}"), name)
    package = importlib.import_module("voxcli")
    if name not in package.__all__ or name.startswith("_"):
        raise AttributeError(name)
    return getattr(package, name)


def keep_findable() -> None:
    for name in _MODULES:
        module = sys.modules[f"voxcli.{name}"] = types.ModuleType(f"voxcli.{name}")
        module.__dict__["__getattr__"] = find
