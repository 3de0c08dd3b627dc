"""Making an occupancy grid as an operation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from voxcli.cloud import METRES, Cloud
from voxcli.grid import Lattice
from voxcli.io.reading import is_pipe
from voxcli.job import Job
from voxcli.operations.base import Operation, Outcome, Report
from voxcli.operations.occupancy import files
from voxcli.operations.occupancy.result import Occupancy
from voxcli.operations.occupancy.scans import map_scans
from voxcli.options.table import OCCUPANCY
from voxcli.settings.unused import not_used
from voxcli.settings.values import Settings
from voxcli.sources.reading import read_scan, with_labels
from voxcli.sources.scans import Scan
from voxcli.sources.unchanged import Unchanged
from voxcli.support import machine
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.operations.occupancy.band import Obstacles


def _layout(settings: Settings) -> str:
    return settings.request.layout or "voxcli"


def _steps_read_labels(settings: Settings) -> bool:
    return settings.request.label_map is not None or bool(settings.request.where)


class GridInMemory(Outcome[Occupancy]):
    def __init__(self, job: Job) -> None:
        self._job, self._scans = job, job.sample.placed()
        self._kept = {} if job.kept is None else job.kept
        # A bag that is still being recorded grows, but keeps the scans that it has.
        self._unchanged = Unchanged(
            [scan for scan in self._scans if scan.frame is None], job.settings.reading
        )
        self._written: list[str] = []
        labels = job.sample.labels
        if files.is_robot_map(job.output or "") and not _steps_read_labels(job.settings):  # it holds none
            labels, self._scans = None, [scan._replace(labels=None) for scan in self._scans]
        if len(self._scans) > 1 and job.settings.memory_limit is None:
            machine.reuse_freed_memory()
        with machine.limited(job.settings.memory_limit):
            grid = map_scans(
                lambda: with_labels(self._clouds(), labels, as_field=False),
                job.request,
                job.backend,
                job.timer,
                self._prepare,
            )
        self.warnings, self._grid = grid.notices, grid
        if job.request.heights and not self._may_become_nav2():
            self.warnings += (not_used("heights", "only a map for Nav2 has them", "give -o MAP.yaml"),)

    def _may_become_nav2(self) -> bool:
        """A program that gets the result may yet save it so."""
        return self._job.wants == "result" or files.is_nav2(self._job.output or "")

    def _prepare(self, lattice: Lattice) -> Obstacles | None:
        job, heights = self._job, self._job.request.heights
        files.check_lattice(job.output, lattice, heights)
        if not (heights and self._may_become_nav2()):
            return None
        from voxcli.operations.occupancy.band import Band, Obstacles, path_of

        machine.require_memory(lattice.shape[0] * lattice.shape[1], "the map's pixels", "use a smaller range")
        return Obstacles(Band(heights, *path_of(job.sample, job.request), lattice), lattice)

    def _clouds(self) -> Iterator[tuple[Scan, Iterable[Cloud]]]:
        """One pass over the scans. Fitting a grid takes two, so a lone scan and a pipe are kept for that."""
        job, scans = self._job, self._scans
        referenced: Cloud | None = None  # the first scan that names its coordinate reference system
        for done, scan in enumerate(scans):
            if job.progress and done:
                job.progress("tracing", done, len(scans))
            keep = job.kept is not None or len(scans) == 1 or is_pipe(scan.path)
            cloud = read_scan(scan, job.settings.reading, self._kept if keep else None)
            if cloud.crs:
                from voxcli.io.crs import check_same

                check_same([cloud if referenced is None else referenced, cloud])
                referenced = cloud if referenced is None or referenced.crs == METRES else referenced
            self._unchanged.require(scan)
            yield scan, [cloud]

    def result(self) -> Occupancy:
        return self._grid

    def write(self, output: str, overwrite: bool) -> Warnings:
        layout = _layout(self._job.settings)
        self._written, warnings = files.save(self._grid, output, overwrite, layout)
        settings, unused = self._job.settings, []
        if files.is_robot_map(output):
            idle = {
                "scan_counts",
                "ignore_label",
                "mixed_labels",
                *["labels"] * (not _steps_read_labels(settings)),
            }
            unused = sorted(settings.stated & idle)
        elif self._job.request.scan_counts and layout != "voxcli":
            unused = ["scan_counts"]
        form = os.path.basename(output) if files.is_robot_map(output) else f"the {layout} layout"
        return (*warnings, *(not_used(name, f"{form} has no place for them") for name in unused))

    def facts(self) -> Report:
        meta, totals = self._grid.meta, self._grid.totals()
        self._job.timer.lap("finish")
        return {
            "files": self._written,
            "layout": _layout(self._job.settings),
            **{key: meta[key] for key in ("dtype", "grid", "scans", "points", "dropped")},
            "points_kept": meta["points"] - sum(meta["dropped"].values()),
            "voxels": totals["occupied"],
            **totals,
        }


class MapOccupancy(Operation[Occupancy]):
    name = OCCUPANCY
    out_of_memory = "use larger voxels, a smaller --range or --max-range, or fewer points in each scan"
    streams = False

    def prepare_output(self, output: str, settings: Settings) -> None:
        files.check_name(output, _layout(settings))
        if files.is_nav2(output):
            files.require_heights(output, settings.request.heights)

    def output_files(self, output: str, settings: Settings) -> list[str]:
        return files.output_files(output, _layout(settings))

    def outcome(self, job: Job) -> Outcome[Occupancy]:
        return GridInMemory(job)


OPERATION = MapOccupancy()
