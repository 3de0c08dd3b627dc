"""The memory and the temporary files that a streamed run may use."""

from __future__ import annotations

import functools

from voxcli.backends import Backend
from voxcli.streaming.budget import Budget
from voxcli.streaming.partitioning import Partitioner
from voxcli.streaming.spill import Spill
from voxcli.support.timing import Progress


class Storage:
    def __init__(
        self, budget: Budget, folder: str | None, backend: Backend, threads: int, progress: Progress
    ) -> None:
        self.budget, self.progress = budget, progress
        self._folder, self._backend, self._threads = folder, backend, threads

    @functools.cached_property
    def spill(self) -> Spill:
        """It takes its part of what is left of the budget when it is first used."""
        return Spill(self._folder, self.budget.held_bytes, self._threads)

    def partitioner(self, record_bytes: int, scratch_bytes: int) -> Partitioner:
        """One for records that each need `scratch_bytes` more while their slab is processed."""
        capacity = self.budget.slab_rows(record_bytes + scratch_bytes)
        return Partitioner(
            self.spill, capacity, self.budget.chunk_rows(3 * record_bytes + 128), self._backend
        )

    def close(self) -> None:
        self.spill.close()
