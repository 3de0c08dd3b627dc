"""An occupancy grid, and how it came about."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, OCCUPIED
from voxcli.grid import Lattice
from voxcli.io.npy_writing import Pieces
from voxcli.operations.occupancy.bricks import Bricks
from voxcli.operations.occupancy.deferred import Deferred, SparseLabels
from voxcli.warning import HasWarnings, Warnings

if TYPE_CHECKING:
    from voxcli.operations.occupancy.band import Obstacles

KIND = "occupancy"
FORMAT_VERSION = 1

# The arrays with a value a voxel, in the order they are stored.
GRIDS = ("state", "labels", "hits", "passes", "first_scan")


@dataclass(frozen=True, eq=False, repr=False)
class Occupancy(HasWarnings):
    """Dense `[Z, Y, X]` arrays. Those that were not asked for are None.

    Its `.npz` file holds the same arrays under the same names, compressed.

    Attributes:
        state: uint8: 2 for occupied, 1 for free and 0 for unknown.
        labels: With labels, each occupied voxel's most frequent one. Every other voxel has 0.
        hits: With `scan_counts`, uint32: the number of scans that had a point in the voxel.
        passes: With `scan_counts`, uint32: the number that had a beam through it, and no point in it.
        first_scan: For SemanticKITTI's layout, bool: the first scan alone, as in its `.bin` file.
        sensors: float64 `[K, 3]`: where the beams started, scan after scan. With `deskew`, a scan has one
            for each millisecond.
        warnings: A line for each warning.
    """

    # A large grid holds `state` as `Bricks` and `labels` as `SparseLabels` until they are first read.
    state: Deferred[NDArray[np.uint8]] = Deferred()  # noqa: RUF009
    lattice: Lattice  # type: ignore[misc]  # `state` has no default, whatever it looks like
    sensors: NDArray[np.float64]  # type: ignore[misc]
    labels: Deferred[NDArray[Any] | Any] = Deferred(None)  # noqa: RUF009
    hits: NDArray[np.uint32] | Any = None
    passes: NDArray[np.uint32] | Any = None
    first_scan: NDArray[np.bool_] | None = None
    history: Mapping[str, Any] = field(default_factory=dict)  # the settings and counts in `meta`
    notices: Warnings = ()
    obstacles: Obstacles | None = None  # between the heights that it was made with. No file holds them

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.lattice.shape))
        return f"<Occupancy of {shape}: {', '.join(f'{n:,} {name}' for name, n in self.totals().items())}>"

    @property
    def meta(self) -> dict[str, Any]:
        """The grid, the settings and the point counts, as the file stores them."""
        lattice = self.lattice
        grid = {"voxel_size": lattice.size, "origin": lattice.anchor, "offset": lattice.offset}
        return {
            "kind": KIND,
            "format_version": FORMAT_VERSION,
            "grid": {name: list(triple) for name, triple in (grid | {"shape": lattice.shape}).items()},
            "dtype": lattice.dtype,
            **self.history,
        }

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that are present, by name."""
        return {name: array for name in (*GRIDS, "sensors") if (array := getattr(self, name)) is not None}

    def totals(self) -> dict[str, int]:
        """How many voxels are occupied, free and unknown."""
        if isinstance(held := vars(self)["state"], Bricks):
            known, occupied = held.totals()
        else:
            known = int(np.count_nonzero(held))
            occupied = sum(int(np.count_nonzero(layer == OCCUPIED)) for layer in held)
        return {
            "occupied": occupied,
            "free": known - occupied,
            "unknown": math.prod(self.lattice.shape) - known,
        }

    def cells(self, free: bool = False) -> NDArray[np.intp]:
        """The x, y, z cells of the occupied voxels, or of the free ones."""
        held, state = vars(self)["state"], FREE if free else OCCUPIED
        return held.cells(state) if isinstance(held, Bricks) else np.argwhere(held == state)[:, ::-1]

    def centers(self, free: bool = False) -> NDArray[np.float64]:
        """The x, y, z of the centres of the occupied voxels.

        Args:
            free: Whether to give those of the free voxels instead.
        """
        return self.lattice.position(self.cells(free) + 0.5)


def bricks_of(grid: Occupancy) -> Bricks:
    held = vars(grid)["state"]
    return held if isinstance(held, Bricks) else Bricks.of(held, grid.lattice)


def layers_of(grid: Occupancy, heights: range) -> Iterable[tuple[int, NDArray[np.uint8]]]:
    """Those of the heights, in cells, at which any voxel is known, and the `[Y, X]` states at each."""
    held = vars(grid)["state"]
    if isinstance(held, Bricks):
        known = held.known_heights(heights)
        return zip(known, held.layers(known), strict=True)
    return ((z, held[z]) for z in heights if held[z].any())


def pieces_of(grid: Occupancy) -> dict[str, Pieces]:
    """Its `arrays`, a layer at a time."""
    found, shape = {}, grid.lattice.shape[::-1]
    for name in GRIDS:
        if isinstance(held := vars(grid).get(name), Bricks | SparseLabels):
            found[name] = Pieces(held.dtype, shape, held.layers())
        elif held is not None:
            found[name] = Pieces(held.dtype, held.shape, held)
    return found | {"sensors": Pieces(grid.sensors.dtype, grid.sensors.shape, [grid.sensors])}
