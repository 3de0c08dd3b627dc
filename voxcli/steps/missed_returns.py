"""Drops the points that some drivers give for a beam with no return, which would be obstacles in a map.

They lie at 0,0,0, or at the sensor if the scan was moved into a robot's frame.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import ScanKernels
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.steps.base import Chunk, Filter, NativeScan, has_float32_xyz

_AT_THE_SENSOR = 1e-4  # far below any sensor's range, and above the rounding of a moved point


def rows_of(cloud: Cloud, kernels: ScanKernels | None = None) -> NDArray[np.intp]:
    """With `kernels`, a float32 table that has none is passed over quickly."""
    rows, (positions, which) = _at_origin(cloud, kernels), cloud.sensors
    if which is not None or not positions.any():
        return rows
    near = np.flatnonzero(np.abs(cloud["x"] - positions[0, 0]) < _AT_THE_SENSOR)
    distances = np.abs(cloud.take(near).table(XYZ, np.float64) - positions).max(axis=1)
    return np.union1d(rows, near[distances < _AT_THE_SENSOR])


def _at_origin(cloud: Cloud, kernels: ScanKernels | None) -> NDArray[np.intp]:
    is_table = isinstance(cloud.fields, Columns) and cloud.names[:3] == XYZ and has_float32_xyz(cloud)
    if kernels and is_table and not kernels.may_have_origin(cloud.table(cloud.names, np.float32)):
        return np.empty(0, np.intp)
    rows = np.flatnonzero(cloud["x"] == 0)
    return rows[(cloud["y"][rows] == 0) & (cloud["z"][rows] == 0)] if len(rows) else rows


@dataclass(eq=False, repr=False)
class MissedReturns(Filter):
    name = "missed_returns"
    is_asked: bool

    def keeps(self, chunk: Chunk) -> NDArray[np.bool_]:
        kept = np.ones(len(chunk.cloud), bool)
        kept[rows_of(chunk.cloud)] = False
        return kept

    def add_to(self, scan: NativeScan) -> None:
        returned, passing = self.keeps(scan.chunk), scan.passing
        scan.missed_returns = int(np.count_nonzero(~returned if passing is None else passing & ~returned))
        scan.passing = returned if passing is None else passing & returned
