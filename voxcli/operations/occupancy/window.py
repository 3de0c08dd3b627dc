"""Tracing scans into bricks through a dense window of the grid, which stays in place from scan to scan."""

from __future__ import annotations

import numpy as np

from voxcli.backends.base import Backend, Beams
from voxcli.backends.beams import TICK_BITS, cells_near
from voxcli.grid import Lattice
from voxcli.operations.occupancy.bricks import Bricks, States
from voxcli.operations.occupancy.cell_box import CellBox
from voxcli.operations.occupancy.patches import most_voxels, trace_patches
from voxcli.support.machine import is_limited
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped

_MOST_VOXELS = 64 << 20
_SAMPLED_BEAMS = 2048
# The shares of a scan's points that may lie beyond each face of its core. The first that fits is taken.
_LEFT_OUT = (0.001, 0.01, 0.05, 0.2, 0.5)


class Window:
    """It lies around the core of a scan, with room for the next ones. Beams that leave it go on in patches.

    The kernels clip a beam to a lattice exactly, so the states are those of one dense grid.
    """

    def __init__(self, bricks: Bricks, lattice: Lattice, backend: Backend, threads: int | None) -> None:
        self._bricks, self._lattice, self._backend, self._threads = bricks, lattice, backend, threads
        self._whole = CellBox(np.zeros(3, np.int64), np.array(lattice.shape))
        self._box: CellBox | None = None
        # Those since the window last moved. The more there are, the larger a window is worth having.
        self._beams = 0
        self._state: States = np.zeros((0, 0, 0), np.uint8)

    def trace(self, beams: Beams) -> Dropped:
        """As `Backend.trace_beams` on the whole grid."""
        if (bounds := self._backend.bounds(beams.xyz, self._threads)) is None:
            return Dropped(len(beams.xyz))
        sensors, self._beams = beams.sensors >> TICK_BITS, self._beams + len(beams.xyz)
        reached = self._whole.around(np.concatenate([cells_near(np.array(bounds), self._lattice), sensors]))
        if self._box is None or (beams.hits and not self._box.holds(reached)):
            self._follow(beams)
        box = self._box
        assert box is not None
        within = box.lattice_in(self._lattice)
        dropped = self._backend.trace_beams(box.beams_in(beams), within, self._state, self._threads)
        if box.holds(reached):
            return dropped
        if box.holds(self._whole.around(sensors)):
            beams = beams.take(
                np.flatnonzero(self._backend.dynamic_voxelize(beams.xyz, within, UNTIMED)[:, 0] < 0)
            )
        trace_patches(self._bricks, beams, reached.without(box), self._lattice, self._backend, self._threads)
        outside = np.count_nonzero(
            self._backend.dynamic_voxelize(beams.xyz, self._lattice, UNTIMED)[:, 0] < 0
        )
        return Dropped(dropped.non_finite, int(outside) - dropped.non_finite)

    def close(self) -> None:
        """Moves the window's states into the bricks."""
        if self._box is not None:
            self._bricks.add(self._state, self._box.low)
        self._box, self._state = None, np.zeros((0, 0, 0), np.uint8)

    def _follow(self, beams: Beams) -> None:
        """Stray points alone move no window."""
        core = self._core(beams)
        if self._box is not None and self._box.holds(core):
            return
        self.close()
        most, self._beams = most_voxels(self._beams) * (1 if is_limited() else 4), 0
        self._box = self._widened(core, min(_MOST_VOXELS, most))
        self._state = np.zeros(self._box.shape[::-1], np.uint8)

    def _widened(self, core: CellBox, most: int) -> CellBox:
        """In about its own proportions, to at most so many voxels."""
        box, voxels = core, 0
        while box.voxels > voxels:
            voxels = box.voxels
            for more in np.diag(box.shape // 8 + 1)[::-1]:
                wider = self._on_bricks(CellBox(box.low - more, box.high + more))
                box = wider if wider.voxels <= most else box
        return box

    def _core(self, beams: Beams) -> CellBox:
        """A box with most of the scan's points, and if possible its first sensor."""
        some = beams.xyz[:: len(beams.xyz) // _SAMPLED_BEAMS + 1]
        sensor = beams.sensors[:1] >> TICK_BITS
        cells = np.sort(
            np.concatenate([cells_near(some[np.isfinite(some).all(axis=1)], self._lattice), sensor]), axis=0
        )
        for share in _LEFT_OUT:
            beyond = int(share * (len(cells) - 1))
            core = self._on_bricks(self._whole.around(np.vstack([cells[[beyond, -1 - beyond]], sensor])))
            if core.voxels <= most_voxels(self._beams):
                return core
        return self._on_bricks(self._whole.around(sensor))

    def _on_bricks(self, box: CellBox) -> CellBox:
        return box.on_bricks(self._bricks.lead).within(self._whole)
