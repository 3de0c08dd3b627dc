"""Packages whose names are imported on first use."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any


def on_first_use(
    package: str, modules: Collection[str], homes: Mapping[str, Collection[str]]
) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, which gives its `modules`, and the names that each of `homes` holds."""

    def find(name: str) -> Any:
        if name in modules:
            return importlib.import_module(f"{package}.{name}")
        for module, names in homes.items():
            if name in names:
                value = getattr(importlib.import_module(f"{package}.{module}"), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
