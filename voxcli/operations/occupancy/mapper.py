"""Building an occupancy grid, a scan at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.voting import Tally, vote
from voxcli.backends.base import Backend, Beams
from voxcli.backends.beams import FREE, OCCUPIED, REACH, TICK_BITS, TICKS, cells_near, in_ticks
from voxcli.cloud import Sensors
from voxcli.errors import DataError
from voxcli.grid import Lattice, format_numbers
from voxcli.operations.occupancy.bricks import Bricks
from voxcli.operations.occupancy.cut_beams import CutBeams
from voxcli.operations.occupancy.deferred import SparseLabels
from voxcli.operations.occupancy.result import Occupancy
from voxcli.operations.occupancy.window import Window
from voxcli.request import Request
from voxcli.support.machine import require_memory
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped, Record

if TYPE_CHECKING:
    from voxcli.operations.occupancy.band import Obstacles

_NONE_DROPPED = Dropped()
# A grid with more voxels is kept in bricks, unless it is so long that one stray beam would take hours.
DENSE_VOXELS, _LONGEST_IN_BRICKS = 1 << 26, 1 << 20


class Mapper:
    """Accumulates scans, given in the lattice's frame, into a grid. Either all have labels, or none."""

    def __init__(
        self, lattice: Lattice, backend: Backend, request: Request, obstacles: Obstacles | None = None
    ) -> None:
        self._lattice, self._backend, self._request, self._obstacles = lattice, backend, request, obstacles
        self._bytes_a_voxel = 9 if request.scan_counts else 1
        if max(lattice.shape) > REACH:
            raise DataError(
                f"the occupancy grid, {self._size()}, is over {REACH:,} voxels long; "
                "use larger voxels or a smaller range"
            )
        shape = lattice.shape[::-1]
        self._state: Bricks | NDArray[np.uint8]  # with scan counts: of the current scan alone
        self._window: Window | None = None
        if math.prod(shape) > DENSE_VOXELS and max(shape) <= _LONGEST_IN_BRICKS and not request.scan_counts:
            self._state = Bricks(lattice)
            self._window = Window(self._state, lattice, backend, request.threads)
        else:
            self._require(self._bytes_a_voxel)
            self._state = np.zeros(shape, np.uint8)
        self._counts = np.zeros((2, *shape), np.uint32) if request.scan_counts else None
        self._votes: Tally | None = None
        self._no_labels: NDArray[Any] = np.empty(0, np.uint8)  # in the type that holds those of every scan
        self._path: list[NDArray[np.float64]] = [np.empty((0, 3))]
        self._points = 0
        self._dropped = Dropped()

    def _size(self) -> str:
        return " x ".join(f"{cells:,}" for cells in self._lattice.shape)

    def _require(self, bytes_a_voxel: int) -> None:
        require_memory(
            math.prod(self._lattice.shape) * bytes_a_voxel,
            f"the occupancy grid, {self._size()},",
            "use larger voxels or a smaller range",
        )

    def add(
        self,
        xyz: NDArray[Any],
        sensors: Sensors,
        labels: NDArray[Any] | None = None,
        by_steps: Dropped = _NONE_DROPPED,
        cut: CutBeams | None = None,
    ) -> None:
        """Add one scan: `[N, 3]` points in the lattice's type, and optionally their integer labels.

        `by_steps` counts the points that the steps have already dropped, and `cut` has the beams of some.
        """
        if len(self._path) == 1 and labels is not None:
            self._votes, self._no_labels = Tally(), labels[:0]
        if (labels is None) != (self._votes is None):
            raise DataError("only some of the scans have labels; give labels for all of them, or for none")
        beams = None if self._request.no_beams else self._beams(xyz, sensors)
        short = (
            None if cut is None else self._beams(*cut.before_last_cells(self._lattice))._replace(hits=False)
        )
        dropped = self._occupy(xyz) if beams is None else self._trace(beams)
        if short is not None:
            self._trace(short)
        if self._counts is not None:
            self._count(xyz if short is None else np.concatenate([xyz, short.xyz]), beams, *self._counts)
        if self._obstacles is not None or labels is not None:
            cells = self._backend.dynamic_voxelize(xyz, self._lattice, UNTIMED)
        if self._obstacles is not None and len(xyz):
            self._obstacles.add(xyz, cells, sensors.positions[0])
        if self._votes is not None and labels is not None:
            inside = cells[:, 0] >= 0
            voxels = np.ravel_multi_index(tuple(cells[inside].T), self._lattice.shape[::-1])
            self._votes.add(labels[inside], np.asarray(voxels))
            self._no_labels = np.concatenate([self._no_labels, labels[:0]])
        self._path.append(sensors.positions[: 0 if beams is None else None])
        self._points += len(xyz) + sum(by_steps)
        self._dropped = self._dropped.plus(by_steps).plus(dropped)

    def _trace(self, beams: Beams) -> Dropped:
        if self._window is not None:
            return self._window.trace(beams)
        assert not isinstance(self._state, Bricks)
        return self._backend.trace_beams(beams, self._lattice, self._state, self._request.threads)

    def _occupy(self, xyz: NDArray[Any]) -> Dropped:
        request = Request(order="xyz", threads=self._request.threads)
        grouped = self._backend.group(xyz, self._lattice, request, UNTIMED)
        if isinstance(self._state, Bricks):
            self._state.occupy(grouped.coords)
        else:
            self._state[tuple(grouped.coords.T[::-1])] = OCCUPIED
        return grouped.dropped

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

    def _count(
        self, xyz: NDArray[Any], beams: Beams | None, hits: NDArray[np.uint32], passes: NDArray[np.uint32]
    ) -> None:
        """Add the current scan's states to the counts, and clear them.

        Only the scan's bounding box is visited, since a long drive's grid is far larger.
        """
        assert not isinstance(self._state, Bricks)
        if (bounds := self._backend.bounds(xyz, self._request.threads)) is None:
            return
        ends = cells_near(np.array(bounds), self._lattice)
        cells = ends if beams is None else np.concatenate([ends, beams.sensors >> TICK_BITS])
        (x0, y0, z0), (x1, y1, z1) = cells.min(axis=0).clip(0), (cells.max(axis=0) + 1).clip(0)
        for z in range(z0, min(z1, len(hits))):
            box = np.s_[z, y0:y1, x0:x1]
            seen = self._state[box]
            hits[box] += seen == OCCUPIED
            passes[box] += seen == FREE
            seen[:] = 0

    def finish(self) -> Occupancy:
        """The grid, which takes over the mapper's arrays."""
        if self._window is not None:
            self._window.close()
        state, labels = self._state, None
        hits, passes = (None, None) if self._counts is None else self._counts
        if hits is not None and passes is not None and not isinstance(state, Bricks):
            for layer, hit, passed in zip(state, hits, passes, strict=True):
                layer[:] = passed > 0
                layer[hit > 0] = OCCUPIED
        if self._votes is not None:
            voxels, values, votes = self._votes.votes(self._no_labels.dtype)
            voxels, rows = np.unique(voxels, return_inverse=True)
            ignore, unanimous = self._request.ignore_label, self._request.mixed_labels == "ignore"
            winners = vote(values, rows, len(voxels), ignore, unanimous, votes)
            labels = SparseLabels(self._lattice.shape, voxels, winners)
        history, path = {**self._history(), "scans": len(self._path) - 1}, np.concatenate(self._path)
        return Occupancy(
            state, self._lattice, path, labels, hits, passes, history=history, obstacles=self._obstacles
        )

    def _history(self) -> dict[str, Any]:
        """The options that were given, and the counts, as a voxel result's `meta` has them."""
        request = self._request
        meta = Record(request, self._lattice, (), self._points, self._dropped).to_meta()
        stated = {name: meta[name] for name in request.stated("request") if name in meta and name != "dtype"}
        causes = ("non_finite", "out_of_range", *request.causes)
        dropped = {cause: count for cause, count in meta["dropped"].items() if count or cause in causes}
        own: dict[str, Any] = {"sensor": request.sensor and list(request.sensor)}
        own |= {"no_beams": True} if request.no_beams else {}
        own |= {"heights": list(request.heights)} if request.heights else {}
        return {**stated, **own, "points": self._points, "dropped": dropped}
