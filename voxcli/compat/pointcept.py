"""Pointcept's `GridSample`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.compat.quantize import Quantized, quantize
from voxcli.errors import UsageError
from voxcli.options.values import choice
from voxcli.support.arrays import take

_PER_POINT = ("coord", "color", "normal", "superpoint", "strength", "segment", "instance")


class GridSample:
    """Pick one random point per voxel in "train" mode, or return a list of fragments in "test" mode.

    The voxels are those of Pointcept's class, but rows ascend by z, y, x. The random points come from
    NumPy's global state: they are other draws than Pointcept's, and a voxel's points are equally likely.
    Fragments take a voxel's points in input order. With `sampled_index`, `inverse` gives the row of the point
    that was drawn from each point's voxel, where Pointcept's does not match its rows. Data that has
    `frame_pcd_offset` is refused.

    Like Pointcept's, it divides in the type that NumPy chooses. For float32 points and one size, that is
    float32 under NumPy 1 and float64 under NumPy 2, so a point on a border can change its cell.

    Args:
        grid_size: The voxel size.
        hash_type: Has no effect, since cells are not hashed and so never collide.
        mode: "train" or "test".
        return_inverse: Whether to add `inverse`, each input point's row.
        return_grid_coord: Whether to add `grid_coord`, each row's cell.
        return_min_coord: Whether to add `min_coord`, the grid's lowest corner.
        return_displacement: Whether to add `displacement`, each point's offset from its cell's centre.
        project_displacement: Whether that is only the part along the point's normal.
    """

    def __init__(
        self,
        grid_size: ArrayLike = 0.05,
        hash_type: str = "fnv",
        mode: str = "train",
        return_inverse: bool = False,
        return_grid_coord: bool = False,
        return_min_coord: bool = False,
        return_displacement: bool = False,
        project_displacement: bool = False,
    ) -> None:
        self.grid_size, self.mode = grid_size, choice("train", "test").checked("mode", mode)
        self.return_inverse, self.return_grid_coord = return_inverse, return_grid_coord
        self.return_min_coord, self.return_displacement = return_min_coord, return_displacement
        self.project_displacement = project_displacement

    def __call__(self, data_dict: dict[str, Any]) -> Any:
        if "frame_pcd_offset" in data_dict:
            raise UsageError("GridSample does not follow frame_pcd_offset; use Pointcept's own for such data")
        found = self._quantize(np.asarray(data_dict["coord"]))
        data_dict.setdefault("index_valid_keys", list(_PER_POINT))
        if self.mode == "test":
            order, starts = found.inverse.argsort(kind="stable"), np.cumsum(found.counts) - found.counts
            fragments = (order[starts + turn % found.counts] for turn in range(found.counts.max(initial=0)))
            return [self._sample(data_dict, found, rows, found.cells) | {"index": rows} for rows in fragments]
        rows, cells = _draw(found), found.cells
        if "sampled_index" in data_dict:  # labelled points that must stay
            drawn, labelled = rows, np.asarray(data_dict["sampled_index"], np.int64)
            rows = np.union1d(drawn, labelled)
            cells = cells[found.inverse[rows]]
            data_dict["sampled_index"] = np.flatnonzero(np.isin(rows, labelled))
            # The rows are now in the points' order, and no longer one for each voxel.
            found = found._replace(inverse=rows.searchsorted(drawn).astype(np.int32)[found.inverse])
        data_dict.update(self._sample(data_dict, found, rows, cells))
        return data_dict

    def _quantize(self, coord: NDArray[Any]) -> Quantized:
        """Pointcept divides in the type that NumPy chooses: before NumPy 2, the points' own for one size."""
        size = np.array(self.grid_size)
        precision = (np.ones(1, coord.dtype) / np.ones_like(size)).dtype
        if precision == np.float16:  # which the kernels lack
            return quantize((coord / size).astype(np.float32), 1)
        return quantize(np.asarray(coord, np.float32 if precision == np.float32 else np.float64), size)

    def _sample(
        self, data: dict[str, Any], found: Quantized, rows: NDArray[Any], cells: NDArray[Any]
    ) -> dict[str, Any]:
        keys = list(data["index_valid_keys"])
        sample = {key: take(value, rows) if key in keys else value for key, value in data.items()}
        size, added = np.array(self.grid_size), {}
        if self.return_inverse:
            sample["inverse"] = found.inverse.astype(np.int64)
        if self.return_grid_coord:
            added["grid_coord"] = cells.astype(np.int64)
        if self.return_min_coord:
            sample["min_coord"] = np.array([found.lowest]) * size
        if self.return_displacement:
            steps = take(data["coord"], rows) / size
            shift = (steps - found.lowest).astype(steps.dtype).astype(np.float64) - cells - 0.5
            along = self.project_displacement
            added["displacement"] = (
                (shift * take(data["normal"], rows)).sum(-1, keepdims=True) if along else shift
            )
        return sample | added | {"index_valid_keys": keys + [key for key in added if key not in keys]}


def _draw(found: Quantized) -> NDArray[Any]:
    """The index of one random point in each voxel.

    Points that share a voxel are assigned to its row in random order, and the last assignment wins.
    """
    rows = found.firsts()
    sharing = np.random.permutation(np.flatnonzero((found.counts > 1).take(found.inverse)))
    rows[found.inverse.take(sharing)] = sharing
    return rows
