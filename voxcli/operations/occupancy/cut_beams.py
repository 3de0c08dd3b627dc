"""The beams of the points beyond `--max-range`. As in OctoMap, they free the space up to that range."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Sensors
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.steps import filters
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk, Selection
from voxcli.steps.fields import Scale

_SHORT_OF_THE_BORDER = 2e-3  # in cells, and more than float32 rounds away


class CutBeams(NamedTuple):
    ends: NDArray[np.float64]  # [N, 3], at the range
    sensors: Sensors

    @property
    def starts(self) -> NDArray[np.float64]:
        positions, which = self.sensors
        return positions if which is None else positions.take(which, 0)

    def before_last_cells(self, lattice: Lattice) -> tuple[NDArray[Any], Sensors]:
        """The beams without the cell that each ends in, as it has not crossed that. In the lattice's type."""
        starts, ways = self.starts, self.ends - self.starts
        share = np.zeros(len(ways))
        with np.errstate(all="ignore"):
            for axis, (anchor, size) in enumerate(zip(lattice.anchor, lattice.size, strict=True)):
                start, way = (starts[:, axis] - anchor) / size, ways[:, axis] / size
                border = np.floor(start + way) + np.where(
                    way < 0, 1 + _SHORT_OF_THE_BORDER, -_SHORT_OF_THE_BORDER
                )
                share = np.fmax(share, np.where(way == 0, 0, (border - start) / way))
        rows, (positions, which) = np.flatnonzero(share > 0), self.sensors
        ends = (starts + ways * share[:, None]).take(rows, 0).astype(lattice.dtype)
        return ends, Sensors(positions, None if which is None else which[rows])


def cut_beams(scan: Chunk, kept: Selection, request: Request) -> CutBeams | None:
    """Of the points that `--max-range` alone drops. The benchmarks' own tools give such a point no beam."""
    if request.max_range is None or kept.rows is None or request.no_beams or request.is_for_a_benchmark:
        return None
    chunk = scan.take(np.delete(np.arange(kept.points), kept.rows))
    with np.errstate(all="ignore"):
        measured = Scale(request.scale).apply(chunk) if request.scale else chunk
        distances = filters.distances(measured.cloud)
    far = np.flatnonzero((distances > request.max_range) & (distances < np.inf))
    if not len(far):
        return None
    chosen = apply_steps([chunk.take(far)], request.replace(max_range=None))
    whole = CutBeams(chosen.cloud.table(XYZ, np.float64), chosen.cloud.sensors)
    shares = request.max_range / distances[far if chosen.rows is None else far[chosen.rows]]
    if not len(shares):
        return None
    return whole._replace(ends=whole.starts + (whole.ends - whole.starts) * shares[:, None])
