"""What a streamed run works with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from voxcli.backends import Backend
from voxcli.streaming.budget import Budget
from voxcli.streaming.chunked_scans import ChunkedScans
from voxcli.streaming.slabs import Dealer
from voxcli.streaming.tape import Spill, Tape
from voxcli.support.timing import Progress, Timer


class StreamingJob(NamedTuple):
    inputs: ChunkedScans
    expected_points: int
    budget: Budget
    spill: Spill
    backend: Backend
    timer: Timer
    progress: Progress

    def dealer(self, record_bytes: int, scratch_bytes: int) -> Dealer:
        """A `Dealer` sized for records that each need `scratch_bytes` more while their slab is processed."""
        capacity = self.budget.slab_rows(record_bytes + scratch_bytes)
        return Dealer(self.spill, capacity, self.budget.chunk_rows(3 * record_bytes + 128), self.backend)

    def counted(self, step: str, slabs: Iterable[Tape], total: int) -> Iterator[Tape]:
        done = 0
        for slab in slabs:
            self.timer.lap("spill")
            yield slab
            done += len(slab)
            self.progress(step, done, total)
