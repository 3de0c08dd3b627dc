"""Warnings, which tell of a result that is right but may surprise. Anything worse is an error."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any


class VoxcliWarning(UserWarning):
    """Base of every warning that voxcli gives. It is a value, and becomes text only where it is shown.

    Attributes:
        code: Its kind, such as "empty". Match this, and not the text.
        cause: What was found.
        fix: What the user can do about it, or None.
        source: The file that it is about, or None.
    """

    def __init__(self, code: str, cause: str, fix: str | None = None, source: str | None = None) -> None:
        super().__init__(code, cause, fix, source)
        self.code, self.cause, self.fix, self.source = code, cause, fix, source

    def about(self, source: str) -> VoxcliWarning:
        """The same warning about this file."""
        return type(self)(self.code, self.cause, self.fix, source)

    def __str__(self) -> str:
        line = self.cause if self.source is None else f"{self.source}: {self.cause}"
        return line if self.fix is None else f"{line}; {self.fix}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VoxcliWarning) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


class UsageWarning(VoxcliWarning):
    """An option has no effect, or may not have the one that was meant."""


class DataWarning(VoxcliWarning):
    """Something about an input, or about what was made of it."""


class OutputWarning(VoxcliWarning):
    """An output's format holds something in another form, or has no place for it."""


Warnings = tuple[VoxcliWarning, ...]


class HasWarnings:
    """For the dataclasses that programs get. voxcli itself works with their `notices`."""

    notices: Warnings

    @property
    def warnings(self) -> tuple[str, ...]:
        """A line for each warning."""
        return tuple(map(str, self.notices))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "warnings" in state:
            state["notices"] = from_stored_lines(state.pop("warnings"))
        self.__dict__.update(state)


def from_stored_lines(lines: Iterable[str | VoxcliWarning]) -> Warnings:
    """Releases before 0.2.0 pickled their warnings as text."""
    return tuple(DataWarning("stored", line) if isinstance(line, str) else line for line in lines)


def warn_caller(found: Warnings) -> tuple[str, ...]:
    """For a public function: hands the warnings to `warnings.warn`, and returns their lines."""
    if not found:
        return ()
    for warning in found:
        warnings.warn(type(warning)(*warning.args), stacklevel=3)  # a copy, since a filter may raise it
    return tuple(map(str, found))
