"""Files to an occupancy grid."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence

from voxcli import backends
from voxcli.cloud import METRES, Cloud
from voxcli.io import is_pipe
from voxcli.io.atomic import check_output
from voxcli.io.georeference import degree_warnings
from voxcli.operations.driver import Progress
from voxcli.operations.occupancy import files
from voxcli.operations.occupancy.result import Occupancy
from voxcli.operations.occupancy.scans import map_scans
from voxcli.operations.report import Report
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan, with_labels
from voxcli.steps import Chunk
from voxcli.support import machine
from voxcli.support.timing import Timer


def map_files(
    scans: Sequence[Scan], settings: Settings, timer: Timer, progress: Progress | None = None
) -> Occupancy:
    request, reading, warnings = settings.request, settings.reading, dict.fromkeys(settings.warnings)
    backend = backends.shared(request.backend, request.device)
    timer.lap("startup")

    def clouds() -> Iterator[tuple[Scan, Iterable[Cloud]]]:
        placed: Cloud | None = None  # the first scan that names its coordinate system
        for done, scan in enumerate(scans):
            if progress and done:
                progress("tracing", done, len(scans))
            cloud = scan.read(reading)
            if cloud.crs:
                from voxcli.io.crs import check_same

                check_same([cloud if placed is None else placed, cloud])
                placed = cloud if placed is None or placed.crs == METRES else placed
                warnings.update(dict.fromkeys(degree_warnings(cloud, request.grid.voxel_size)))
            yield scan, [cloud]

    def chunks() -> Iterator[Chunk]:
        return with_labels(clouds(), settings.labels, as_field=False)

    with contextlib.ExitStack() as stack:
        if pipes := [scan.path for scan in scans if is_pipe(scan.path)]:
            from voxcli.io.pipes import copied

            reading = stack.enter_context(copied(pipes, reading, None))
        if len(scans) == 1 and reading.recent is None:  # fitting a grid would read it twice
            reading = dataclasses.replace(reading, recent={})
        stack.enter_context(machine.limited(settings.memory_limit))
        grid = map_scans(chunks, request, backend, timer)
    return dataclasses.replace(grid, warnings=(*warnings, *grid.warnings))


def occupancy_files(
    scans: Sequence[Scan],
    output: str | None,
    settings: Settings,
    overwrite: bool,
    progress: Progress | None = None,
) -> Report:
    """With no `output`, nothing is written."""
    request, timer, written = settings.request, Timer(), []
    layout = request.layout or "voxcli"
    for path in [] if output is None else files.output_paths(output, layout):
        check_output(path, overwrite, settings.files_read(scans))
    grid = map_files(scans, settings, timer, progress)
    meta, totals, backend = grid.meta, grid.totals(), backends.shared(request.backend, request.device)
    timer.lap("finish")
    if output is not None:
        written = files.save(grid, output, overwrite, layout)
        timer.lap("write")
    return {
        "inputs": list(dict.fromkeys(scan.path for scan in scans)),
        "output": output,
        "files": list(map(os.fspath, written)),
        "layout": layout,
        "backend": backend.name,
        "device": backend.device,
        **{key: meta[key] for key in ("dtype", "grid", "scans", "points", "dropped", "freed")},
        "points_kept": meta["points"] - sum(meta["dropped"].values()),
        "voxels": totals["occupied"],
        **totals,
        "seconds": timer.seconds(),
        "peak_memory_bytes": machine.peak_memory(),
        "warnings": list(dict.fromkeys(grid.warnings)),
    }
