"""One sample, and all that is needed to work on it."""

from __future__ import annotations

import contextlib
from typing import Literal, NamedTuple

import numpy as np

from voxcli.backends import Backend
from voxcli.request import Request
from voxcli.settings.values import Settings
from voxcli.sources.reading import Kept
from voxcli.sources.sample import Sample
from voxcli.support.timing import Progress, Timer


class Job(NamedTuple):
    sample: Sample
    settings: Settings
    backend: Backend
    timer: Timer
    progress: Progress | None = None
    rng: np.random.Generator | None = None  # a call's own, which shuffles in place of the request's seed
    kept: Kept | None = None  # scans that the caller has read, or will need again
    # What the caller will ask the outcome for: only a file, the result too, or also the `chunks`, to draw.
    wants: Literal["file", "result", "points"] = "result"
    output: str | None = None  # the file that will be written
    # Is closed once the output is written. With None, the job may make no temporary files.
    cleanup: contextlib.ExitStack | None = None

    @property
    def request(self) -> Request:
        return self.settings.request
