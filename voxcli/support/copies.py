"""Copying a frozen dataclass."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

Value = TypeVar("Value")


def with_members(original: Value, **changes: Any) -> Value:
    """As `dataclasses.replace`, which reads every member, and would so make a sparse occupancy grid whole."""
    other = copy.copy(original)
    vars(other).update(changes)
    return other
