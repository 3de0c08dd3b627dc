"""Building an occupancy grid, a scan at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, Beams
from voxcli.backends.beams import FREE, OCCUPIED, REACH, TICK_BITS, TICKS, in_ticks
from voxcli.cloud import Sensors
from voxcli.errors import DataError, UsageError
from voxcli.grid import Lattice, format_numbers
from voxcli.occupancy_grids.ballots import Ballots
from voxcli.occupancy_grids.result import Occupancy
from voxcli.support.machine import require_memory
from voxcli.support.timing import Timer


@dataclass(frozen=True)
class Rules:
    """What is kept beside the states, and how it is decided."""

    scan_counts: bool = False
    free_seen_through: float | None = None  # a share of the scans that reached the voxel
    ignore_label: int | None = None
    mixed_labels: str = "majority"

    def __post_init__(self) -> None:
        if (share := self.free_seen_through) is not None:
            if not (isinstance(share, Real) and 0 <= share < 1):
                raise UsageError(
                    f"free_seen_through cannot be {share!r}; give a share from 0 to under 1, as 0.5"
                )
            object.__setattr__(self, "free_seen_through", float(share))
        object.__setattr__(self, "scan_counts", bool(self.scan_counts) or share is not None)


class Mapper:
    """Takes scans that are in the lattice's frame. Either all have labels, or none."""

    def __init__(self, lattice: Lattice, backend: Backend, rules: Rules, threads: int | None = None) -> None:
        self._lattice, self._backend, self._rules, self._threads = lattice, backend, rules, threads
        if max(lattice.shape) > REACH:
            raise DataError(
                f"the occupancy grid, {self._size()}, is over {REACH:,} voxels long; "
                "use larger voxels or a smaller range"
            )
        self._require(10 if rules.scan_counts else 1)
        shape = lattice.shape[::-1]
        self._state = np.zeros(shape, np.uint8)  # with scan counts: of the current scan alone
        self._counts = np.zeros((2, *shape), np.uint32) if rules.scan_counts else None
        self._ballots: Ballots | None = None
        self._path: list[NDArray[np.float64]] = [np.empty((0, 3))]
        self._points = 0
        self._dropped = {"non_finite": 0, "out_of_range": 0}

    def _size(self) -> str:
        return " x ".join(f"{cells:,}" for cells in self._lattice.shape)

    def _require(self, bytes_a_voxel: int) -> None:
        require_memory(
            math.prod(self._lattice.shape) * bytes_a_voxel,
            f"the occupancy grid, {self._size()},",
            "use larger voxels or a smaller range",
        )

    def add(self, xyz: NDArray[Any], sensors: Sensors, labels: NDArray[Any] | None = None) -> None:
        """One scan: `[N, 3]` points in the lattice's type, and an integer label for each."""
        if len(self._path) == 1 and labels is not None:
            self._require((10 if self._rules.scan_counts else 1) + labels.itemsize)
            self._ballots = Ballots(self._rules.ignore_label, self._rules.mixed_labels)
        if (labels is None) != (self._ballots is None):
            raise DataError("only some of the scans have labels; give labels for all of them, or for none")
        beams = self._beams(xyz, sensors)
        dropped = self._backend.trace_beams(beams, self._lattice, self._state, self._threads)
        if self._counts is not None:
            self._count(beams, *self._counts)
        if self._ballots is not None and labels is not None:
            cells = self._backend.dynamic_voxelize(xyz, self._lattice, Timer())
            inside = cells[:, 0] >= 0
            voxels = np.ravel_multi_index(tuple(cells[inside].T), self._state.shape)
            self._ballots.add(np.asarray(voxels), labels[inside])
        self._path.append(sensors.positions)
        self._points += len(xyz)
        for cause in self._dropped:
            self._dropped[cause] += getattr(dropped, cause)

    def _beams(self, xyz: NDArray[Any], sensors: Sensors) -> Beams:
        positions, which = sensors
        ticks = in_ticks(positions, self._lattice)
        if not (near := (np.abs(ticks) <= REACH * TICKS).all(axis=1)).all():
            raise DataError(
                f"the sensor at {format_numbers(positions[near.argmin()])} is not within {REACH:,} voxels of "
                "the grid; check the poses and --sensor"
            )
        if which is None:
            fits = len(positions) == 1
        else:
            fits = which.shape == (len(xyz),) and bool(((which >= 0) & (which < len(positions))).all())
        if not fits:
            raise DataError(
                f"{len(positions):,} sensors do not match {len(xyz):,} points; give each point one"
            )
        return Beams(xyz, ticks.astype(np.int64), None if which is None else which.astype(np.uint32))

    def _count(self, beams: Beams, hits: NDArray[np.uint32], passes: NDArray[np.uint32]) -> None:
        """Moves the scan's states into the counts. A long drive's grid is far larger than one scan's box."""
        if (bounds := self._backend.bounds(beams.xyz, self._threads)) is None:
            return
        ends = in_ticks(np.array(bounds), self._lattice).clip(-1, REACH * TICKS).astype(np.int64)
        cells = np.concatenate([ends, beams.sensors]) >> TICK_BITS
        (x0, y0, z0), (x1, y1, z1) = cells.min(axis=0).clip(0), (cells.max(axis=0) + 1).clip(0)
        for z in range(z0, min(z1, len(hits))):
            box = np.s_[z, y0:y1, x0:x1]
            seen = self._state[box]
            hits[box] += seen == OCCUPIED
            passes[box] += seen == FREE
            seen[:] = 0

    def finish(self, history: Mapping[str, Any] | None = None) -> Occupancy:
        """The grid, which takes over the mapper's arrays. `history` adds to its `meta`, or corrects it."""
        state, labels, freed = self._state, None, 0
        hits, passes = (None, None) if self._counts is None else self._counts
        if hits is not None and passes is not None:
            freed = sum(map(self._decide, state, hits, passes))
        if self._ballots is not None:
            voxels, winners = self._ballots.winners()
            labels = np.zeros(state.shape, winners.dtype)
            labels.reshape(-1)[voxels] = np.where(state.reshape(-1)[voxels] == OCCUPIED, winners, 0)
        counts = {
            "scans": len(self._path) - 1,
            "points": self._points,
            "dropped": self._dropped,
            "freed": freed,
        }
        return Occupancy(
            *(state, self._lattice, np.concatenate(self._path), labels, hits, passes),
            history={**asdict(self._rules), **counts, **(history or {})},
        )

    def _decide(self, state: NDArray[np.uint8], hits: NDArray[np.uint32], passes: NDArray[np.uint32]) -> int:
        """One layer's states from its counts. Returns how many voxels with a point it freed."""
        state[:] = passes > 0
        hit = np.nonzero(hits)
        moved = np.zeros(len(hit[0]), bool)
        if self._rules.free_seen_through is not None:
            moved = passes[hit] / (passes[hit] + hits[hit].astype(np.float64)) > self._rules.free_seen_through
        state[hit] = np.where(moved, FREE, OCCUPIED)
        return int(moved.sum())
