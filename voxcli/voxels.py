"""The result of voxelizing a cloud."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.grid import Bounds, Lattice, format_numbers
from voxcli.request import Request

FORMAT_VERSION = 1

# In the order they are stored.
ARRAYS = ("coords", "features", "counts", "point_to_voxel", "voxels", "labels", "dense")

# A NumPy array; a tensor on the same device where the points were a tensor.
Array = Any


def is_tensor(value: object) -> bool:
    """Never imports torch: whoever holds a tensor has done that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


class Dropped(NamedTuple):
    """Points that reached no voxel, by cause."""

    non_finite: int = 0
    out_of_range: int = 0
    max_points: int = 0
    max_voxels: int = 0
    where: int = 0


class Record(NamedTuple):
    """How a result came about. It is stored as `meta`, so nothing in it may depend on the backend."""

    request: Request
    lattice: Lattice
    fields: tuple[str, ...]
    points: int
    dropped: Dropped
    bounds: Bounds | None = None  # of the cloud, kept only to explain an empty result

    def to_meta(self) -> dict[str, Any]:
        request, lattice = self.request, self.lattice
        return {
            "format_version": FORMAT_VERSION,
            "grid": {
                "voxel_size": list(lattice.size),
                "range": None if request.grid.range is None else list(request.grid.range),
                "origin": list(lattice.anchor),
                "offset": list(lattice.offset),
                "shape": list(lattice.shape),
            },
            "dtype": lattice.dtype,
            "order": request.order,
            "fields": list(self.fields),
            "reduce": request.reduce,
            "max_points": request.max_points,
            "max_voxels": request.max_voxels,
            "where": request.where,
            "scale": dict(request.scale or {}),
            "shuffle": request.shuffle,
            "ignore_label": request.ignore_label,
            "mixed_labels": request.mixed_labels,
            "points": self.points,
            "dropped": self.dropped._asdict(),
            "cloud_bounds": None if self.bounds is None else [list(corner) for corner in self.bounds],
        }


def explain_empty(record: Record) -> str:
    """Why a result has no voxel."""
    if not record.points:
        return "the result is empty: the cloud has no points"
    if record.dropped.where == record.points:
        return f"the result is empty: no point passes --where {record.request.where}"
    if record.bounds is None:
        return "the result is empty: no point has finite coordinates"
    spans = format_numbers(round(value, 3) for corner in record.bounds for value in corner)
    return (
        f"the result is empty: no point is inside the range {format_numbers(record.lattice.box())}, and the "
        f"cloud spans {spans}; change --range, or leave it out"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Voxels:
    """One row per occupied voxel. Arrays that were not asked for are None."""

    coords: Array  # int32 [M, 3]
    features: Array  # [M, C]
    counts: Array  # int32 [M]
    record: Record
    point_to_voxel: Array = None  # int32 [N]
    voxels: Array = None  # [M, T, C]
    labels: Array = None  # [M]
    dense: Array = None  # [C, Z, Y, X]
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.coords)

    def __repr__(self) -> str:
        return (
            f"<Voxels: {len(self):,} rows of {', '.join(self.record.fields)} ({self.record.request.reduce})>"
        )

    @property
    def meta(self) -> dict[str, Any]:
        """The grid, column order, field names, reduction, caps and point counts, as the file stores them."""
        return self.record.to_meta()

    def arrays(self) -> dict[str, Array]:
        """The arrays that are present, by name."""
        return {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}

    def cells(self) -> NDArray[np.int32]:
        """`coords` as a NumPy array with columns x, y, z, whatever the stored order."""
        coords = self.coords.cpu().numpy() if is_tensor(self.coords) else self.coords
        return coords if self.record.request.order == "xyz" else coords[:, ::-1]

    def centers(self) -> Array:
        """The x, y, z of each voxel's centre: float64, or of the features' type for tensors."""
        lattice = self.record.lattice
        if not is_tensor(self.coords):
            return lattice.position(self.cells() + 0.5)
        cells = self.coords if self.record.request.order == "xyz" else self.coords.flip(1)
        first, size = map(self.features.new_tensor, (lattice.position([0.5] * 3).tolist(), lattice.size))
        return cells * size + first

    def to_points(self, values: Array, fill: Any = 0) -> Array:
        """Give each input point its voxel's row of `values`; a dropped point gets `fill`."""
        if self.point_to_voxel is None:
            raise UsageError("this result has no point map; voxelize with point_map=True (--point-map)")
        values = values if is_tensor(values) else np.asarray(values)
        if tuple(values.shape[:1]) != (len(self),):
            raise UsageError(
                f"the values have shape {list(values.shape)}; give one row per voxel, {len(self)}"
            )
        # A dropped point's row is -1, which picks the extra row at the end.
        extra = (1, *values.shape[1:])
        if is_tensor(values):
            torch = sys.modules["torch"]
            dtype = torch.result_type(values, fill)
            if not (dtype.is_floating_point or dtype == torch.bool):
                dtype = dtype if torch.iinfo(dtype).min <= fill <= torch.iinfo(dtype).max else torch.int64
            filler = values.new_full(extra, fill, dtype=dtype)
            return torch.cat([values, filler])[torch.as_tensor(self.point_to_voxel).to(values.device).long()]
        rows = self.point_to_voxel.cpu().numpy() if is_tensor(self.point_to_voxel) else self.point_to_voxel
        return np.concatenate([values, np.full(extra, fill, type_holding(values.dtype, fill))])[rows]


def type_holding(dtype: np.dtype[Any], value: Any) -> np.dtype[Any]:
    """`dtype`, widened if it cannot hold `value` (-1 among unsigned labels, NaN among integers)."""
    with np.errstate(invalid="ignore"):
        if dtype.kind not in "iub" or np.array(value).astype(dtype).item() == value:
            return dtype
    return np.result_type(dtype, np.min_scalar_type(value) if isinstance(value, int) else np.float64)
