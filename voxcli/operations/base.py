"""What an operation is, and what it hands back."""

from __future__ import annotations

import functools
import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from voxcli.job import Job
from voxcli.settings.values import Settings
from voxcli.steps.base import Chunk
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.operations.schema import Schema
    from voxcli.streaming.storage import Storage

Result = TypeVar("Result")

# Ready for `json.dumps` once its warnings are text; the terminal shows the same figures.
Report = dict[str, Any]


class Outcome(ABC, Generic[Result]):
    """What an operation has made of a sample, whether that is in memory or in temporary files."""

    warnings: Warnings = ()
    chunks: Sequence[Chunk] = ()  # the points that went in, if they were in memory at once
    input_rows: Any = None  # with a point map, those that the steps left, in their new order. None is all
    storage: Storage | None = None  # if it was streamed

    @abstractmethod
    def result(self) -> Result | None:
        """As a Python call returns it. None if it was streamed, and is too large to bring into memory."""

    @abstractmethod
    def write(self, output: str, overwrite: bool) -> Warnings:
        """Raises `DataError` if the output's format cannot hold the result."""

    @abstractmethod
    def facts(self) -> Report:
        """The operation's own part of the report."""

    def spilled_bytes(self) -> int:
        return self.storage.spill.written if self.storage else 0

    def schema(self, output: str) -> Schema | None:
        """Of the file `output`. None if it has no features or fields."""
        return None


class Operation(ABC, Generic[Result]):
    """The options that it takes are those that have its `name` in the table of options."""

    name: str
    out_of_memory: str | None = None  # the fix, if streaming is not it
    streams = True  # False if it holds one scan at a time anyway, and so keeps to a memory limit by itself

    @abstractmethod
    def prepare_output(self, output: str, settings: Settings) -> None:
        """Loads the writer, so that `write` times only writing. UsageError if the name suits none."""

    def output_files(self, output: str, settings: Settings) -> list[str]:
        """`output`, and any files that are written beside it."""
        return [output]

    @abstractmethod
    def outcome(self, job: Job) -> Outcome[Result]:
        """Does the work."""


@functools.cache
def operation_named(name: str) -> Operation[Any]:
    """One of `options.OPERATIONS`, which is imported only now."""
    return importlib.import_module(f"voxcli.operations.{name}.operation").OPERATION
