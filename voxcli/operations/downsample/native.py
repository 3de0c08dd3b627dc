"""The rules of `groups.py` on native kernels. Types that they do not read are left to NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ
from voxcli.operations.downsample.groups import Figure, Groups, Piece, Values
from voxcli.support.machine import available_cores
from voxcli.support.threads import in_threads

if TYPE_CHECKING:
    from voxcli.backends.columns import ColumnKernels

_THREADED_POINTS = 1 << 19
_MOST_THREADS = 4  # limits memory: each thread holds an unpacked field and scratch space


@dataclass(frozen=True)
class NativeGroups(Groups):
    """`Groups` that use a backend's column kernels, and several threads for a large cloud's fields."""

    kernels: ColumnKernels
    threads: int | None

    def held(self, pieces: Callable[[], Iterable[tuple[Piece, Piece]]]) -> Values:
        ((values, rows),) = kept = list(pieces())
        if not self.kernels.reads(values):
            return Values(lambda: kept, self.counts)
        return _NativeValues(lambda: kept, self.counts, self.kernels, values, (rows, self.counts))

    def each(self, work: Callable[[str], Piece], names: Sequence[str]) -> list[Piece]:
        if len(self.rows) < _THREADED_POINTS:
            return super().each(work, names)
        return in_threads(work, names, min(self.threads or available_cores(), _MOST_THREADS))

    def nearest(self) -> Piece:
        xyz = [self.cloud.stored(axis) for axis in XYZ]
        if not self.kernels.reads(*(axis.values for axis in xyz)):
            return super().nearest()
        return self.kernels.nearest(xyz, (self.rows, self.counts))


@dataclass(frozen=True)
class _NativeValues(Values):
    kernels: ColumnKernels
    values: Piece
    members: tuple[Piece, Piece]

    def first_where(self, test: Figure | None = None) -> Piece:
        return self.kernels.first(self.members) if test is None else super().first_where(test)

    def take(self, positions: Piece) -> Piece:
        return self.values[positions]

    def _fold(self, ufunc: np.ufunc) -> Piece:
        return self.kernels.extreme(self.values, self.members, ufunc is np.maximum)

    def lowest(self) -> Piece:
        return self.kernels.lowest(self.values, self.members)

    def average(self, base: Piece | None = None) -> NDArray[np.float64]:
        return self.kernels.average(self.values, self.members, base)

    def majority(self) -> Piece:
        return self.kernels.majority(self.values, self.members)

    def middle(self) -> tuple[Piece, ...]:
        return self.kernels.middle(self.values, self.members)
