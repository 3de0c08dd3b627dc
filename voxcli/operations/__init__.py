"""The three operations. Each is a folder with all that is particular to it, and a subclass of `Operation`.

`driver.py` runs any of them on a sample, and `common/` has what more than one of them needs.
"""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voxcli.operations.base import Operation


@functools.cache
def named(name: str) -> Operation[Any]:
    """One of `options.OPERATIONS`, which is imported only now."""
    return importlib.import_module(f"voxcli.operations.{name}.operation").OPERATION
