"""Copying a frozen dataclass."""

from __future__ import annotations

from typing import Any, TypeVar

Value = TypeVar("Value")


def with_members(original: Value, **changes: Any) -> Value:
    """As `dataclasses.replace`, which is slow, and would make a sparse grid whole by reading every member."""
    other = object.__new__(type(original))
    vars(other).update(vars(original), **changes)
    return other
