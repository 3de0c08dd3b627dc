"""Writing and reporting a downsampled cloud, whether it is in memory or was streamed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.io.formats import suffix_of
from voxcli.io.writing import CHUNK_ROWS, side_array_path, write_chunks
from voxcli.operations.base import Outcome, Report
from voxcli.operations.common.records import record_facts
from voxcli.settings import Settings
from voxcli.voxels import Downsampled, Record
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.io.npz import Pieces


def side_outputs(output: str, settings: Settings) -> dict[str, str]:
    """The path of each array that is written beside `output`."""
    asked = {"point_to_voxel": settings.request.point_map, "source_rows": settings.source_rows}
    return {name: side_array_path(output, name) for name in asked if asked[name]}


def _in_float32(cloud: Cloud) -> Cloud:
    return (
        cloud.with_fields({axis: cloud[axis].astype(np.float32) for axis in XYZ}) if cloud.precise else cloud
    )


class DownsampleOutcome(Outcome[Downsampled]):
    record: Record
    rules: dict[str, str]
    voxels: int
    most_points: int

    def __init__(self, settings: Settings, source: Cloud) -> None:
        """`source` has the input's fields and its coordinate reference system."""
        self._settings, self._source = settings, source
        self._also_written: dict[str, str] = {}

    @abstractmethod
    def parts(self, rows: int) -> Iterator[Cloud]:
        """The downsampled cloud, at most `rows` points at a time."""

    @abstractmethod
    def side_array(self, name: str) -> NDArray[Any] | Pieces:
        """One of those that `side_outputs` names."""

    def write(self, output: str, overwrite: bool) -> Warnings:
        from voxcli.io.atomic import atomic_write, together
        from voxcli.io.npz import write_array

        def chunks() -> Iterator[Cloud]:
            # PCL reads no doubles, and .bin has none, so a float32 that was asked for holds for these too.
            single = self._settings.request.dtype == "float32" and suffix_of(output) in ("pcd", "bin")
            return map(_in_float32, self.parts(CHUNK_ROWS)) if single else self.parts(CHUNK_ROWS)

        self._also_written = side_outputs(output, self._settings)
        with together():
            lost = write_chunks(output, self.voxels, chunks, overwrite)
            for name, path in self._also_written.items():
                with atomic_write(path, overwrite) as file:
                    write_array(file, self.side_array(name))
        return lost

    def facts(self) -> Report:
        facts = record_facts(self.record, self._source, self.voxels, self.most_points)
        facts["dropped"].setdefault("min_points", 0)
        return facts | {
            "keep": self._settings.request.keep,
            "rules": self.rules,
            "also_written": self._also_written,
        }
