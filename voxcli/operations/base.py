"""What an operation is, what it is given, and what it hands back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from voxcli.backends import Backend
from voxcli.request import Request
from voxcli.settings import Settings
from voxcli.sources.reading import Kept, read_sample
from voxcli.sources.sample import Sample
from voxcli.steps import Chunk
from voxcli.support.timing import Progress, Timer
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.streaming.choice import StreamNeeds
    from voxcli.streaming.job import StreamingJob

Result = TypeVar("Result")

# Ready for `json.dumps` once its warnings are text; the terminal shows the same figures.
Report = dict[str, Any]


class Job(NamedTuple):
    """One sample, and all that an operation needs to work on it."""

    sample: Sample
    settings: Settings
    backend: Backend
    timer: Timer
    progress: Progress | None = None
    rng: np.random.Generator | None = None  # a call's own, which shuffles in place of the request's seed
    kept: Kept | None = None  # scans that the caller has read, or will need again
    # What the caller will ask the outcome for: only a file, the result too, or also the `chunks`, to draw.
    wants: Literal["file", "result", "points"] = "result"
    output: str | None = None  # the file that will be written, for checks that should come before the work

    @property
    def request(self) -> Request:
        return self.settings.request

    def read(self, labels_as_field: bool = False) -> list[Chunk]:
        chunks = read_sample(self.sample, self.settings, labels_as_field, self.kept)
        self.timer.lap("read")
        return chunks


class Outcome(ABC, Generic[Result]):
    """What an operation has made of a sample, whether that is in memory or in temporary files."""

    warnings: Warnings = ()
    chunks: Sequence[Chunk] = ()  # the points that went in, if they were in memory at once

    @abstractmethod
    def result(self) -> Result | None:
        """As a Python call returns it. None if it was streamed, and is too large to bring into memory."""

    @abstractmethod
    def write(self, output: str, overwrite: bool) -> Warnings:
        """Raises `DataError` if the output's format cannot hold the result."""

    @abstractmethod
    def facts(self) -> Report:
        """The operation's own part of the report."""


class Operation(ABC, Generic[Result]):
    """The options that it takes are those that have its `name` in the table of options."""

    name: str
    streams = True  # False if it holds one scan at a time anyway, and so keeps to a memory limit by itself

    @abstractmethod
    def prepare_output(self, output: str, settings: Settings) -> None:
        """Loads the writer, so that `write` times only writing. UsageError if the name suits none."""

    def output_files(self, output: str, settings: Settings) -> list[str]:
        """`output`, and any files that are written beside it."""
        return [output]

    @abstractmethod
    def in_memory(self, job: Job) -> Outcome[Result]: ...

    def folded(self, job: Job) -> Outcome[Result] | None:
        """A map of many posed scans, made a scan at a time. None if it has to be made another way."""
        return None

    def stream_needs(self, job: Job, writes: bool) -> StreamNeeds:
        """What streaming would take. This also imports the code for it, which counts against the limit."""
        raise NotImplementedError

    def streamed(self, job: Job, streaming: StreamingJob, writes: bool) -> Outcome[Result]:
        raise NotImplementedError
