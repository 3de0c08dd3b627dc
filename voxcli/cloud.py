"""A point cloud: named columns of equal length, and what the file said about them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.errors import DataError
from voxcli.grid import Bounds, finite_bounds

XYZ = ("x", "y", "z")

# Rows converted at a time, so that filling a table column by column stays within the cache.
_BLOCK_ROWS = 16_384


@functools.lru_cache(maxsize=64)
def default_names(count: int) -> tuple[str, ...]:
    """Names for the columns of a table that has none. Six columns are as often colour as intensity."""
    known = (*XYZ, "intensity") if count in (4, 5) else XYZ
    return (*known, *(f"column{number}" for number in range(len(known) + 1, count + 1)))


class Columns(Mapping[str, NDArray[Any]]):
    """The columns of one 2-D array, which the kernels can then read with no copy."""

    def __init__(self, array: NDArray[Any], names: Sequence[str]) -> None:
        self.array = array
        self.names = tuple(names)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.names:
            raise KeyError(name)
        return self.array[:, self.names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """Points with named fields. `cloud["intensity"]` is a 1-D array of the type that the file stores."""

    fields: Mapping[str, NDArray[Any]]
    source: str = "the cloud"  # how messages name it
    format: str = "array"
    default_features: tuple[str, ...] | None = None  # None: x, y, z, then every other field
    warnings: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.fields)

    def __len__(self) -> int:
        return len(self.fields.array if isinstance(self.fields, Columns) else self.fields["x"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.fields[self.resolve(name)]

    def __repr__(self) -> str:
        return f"<Cloud of {len(self):,} points: {', '.join(self.names)}>"

    def resolve(self, name: str) -> str:
        """The cloud's own spelling of a field's name, given in any letter case."""
        names = self.names
        if name in names:
            return name
        for own in names:
            if own.casefold() == name.casefold():
                return own
        raise DataError(f"{self.source}: no field named {name!r}; choose from {', '.join(names)}")

    def feature_names(self, asked: Sequence[str] | None) -> tuple[str, ...]:
        if asked is not None:
            return tuple(map(self.resolve, asked))
        names = self.default_features or self.names
        return names if names[:3] == XYZ else (*XYZ, *(name for name in names if name not in XYZ))

    @property
    def precise(self) -> bool:
        """Whether the coordinates are stored more precisely than float32 can hold."""
        if isinstance(self.fields, Columns):
            return not np.can_cast(self.fields.array.dtype, np.float32)
        return not all(np.can_cast(self.fields[axis].dtype, np.float32) for axis in XYZ)

    def bounds(self) -> Bounds | None:
        return finite_bounds(*(self.fields[axis] for axis in XYZ))

    def table(self, names: Sequence[str], dtype: DTypeLike) -> NDArray[Any]:
        """The named fields as an `[N, len(names)]` array; a view of the cloud where that is possible."""
        fields = self.fields
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(fields, Columns) and fields.names[: len(names)] == tuple(names):
                return fields.array[:, : len(names)].astype(dtype, copy=False)
            columns = [self[name] for name in names]
            table = np.empty((len(self), len(names)), dtype)
            for start in range(0, len(table), _BLOCK_ROWS):
                block = slice(start, start + _BLOCK_ROWS)
                for position, column in enumerate(columns):
                    table[block, position] = column[block]
        return table

    def take(self, rows: NDArray[np.integer[Any]]) -> Cloud:
        """The points at `rows`, in that order."""
        if isinstance(self.fields, Columns):
            return dataclasses.replace(self, fields=Columns(self.fields.array.take(rows, 0), self.names))
        return dataclasses.replace(self, fields={name: values[rows] for name, values in self.fields.items()})

    def with_fields(self, changed: Mapping[str, NDArray[Any]]) -> Cloud:
        """The same points with some fields replaced or added."""
        return dataclasses.replace(self, fields={**self.fields, **changed})


def as_cloud(points: Any) -> Cloud:
    """A cloud from whatever the Python API accepts as points."""
    if isinstance(points, Cloud):
        return points
    try:
        array = np.asarray(points)
    except ValueError as error:
        raise DataError(f"the points are not a table of numbers ({error}); pass an [N, >=3] array") from None
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "fiu":
        raise DataError(
            f"the points have shape {list(array.shape)} and type {array.dtype}; "
            "pass an [N, >=3] array of numbers with x, y, z first, or a cloud from voxcli.read"
        )
    return Cloud(Columns(array, default_names(array.shape[1])))
