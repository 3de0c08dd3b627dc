"""Downsampling from file to file: read, thin, write, each timed."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

import numpy as np

from voxcli import backends
from voxcli.errors import UsageError
from voxcli.georeference import crs_report, degree_warnings
from voxcli.io import read_clouds
from voxcli.io.atomic import atomic_write, check_output
from voxcli.io.formats import output_format
from voxcli.io.writing import CHUNK_ROWS, write_chunks
from voxcli.pipeline import Report, make_report
from voxcli.settings import Settings
from voxcli.thinning.memory import Thinning, thin_cloud
from voxcli.timing import Timer


def side_files(output: str, settings: Settings, source_rows: bool) -> dict[str, str]:
    """The path of each array that is written beside `output`."""
    asked = {"point_to_voxel": settings.request.point_map, "source_rows": source_rows}
    return {name: f"{os.path.splitext(output)[0]}.{name}.npy" for name in asked if asked[name]}


def downsample_files(
    inputs: Sequence[str],
    output: str | None,
    settings: Settings,
    thinning: Thinning,
    overwrite: bool,
    source_rows: bool = False,
) -> Report:
    """Downsample `inputs` as one cloud. The point map and the source rows go beside `output`, as .npy."""
    if source_rows and thinning.keep in ("centroid", "center"):
        raise UsageError(
            f"a {thinning.keep} is no input row; give --source-rows with --keep first or nearest"
        )
    beside = {}
    if output is not None:
        output_format(output)
        beside = side_files(output, settings, source_rows)
        for path in (output, *beside.values()):
            check_output(path, overwrite, inputs)
    timer = Timer()
    backend = backends.shared(settings.request.backend, settings.request.device)
    timer.lap("startup")
    cloud = read_clouds(inputs, settings.reading)
    if (labels := settings.labels) is not None:
        if labels.casefold() not in map(str.casefold, cloud.names) and os.path.splitext(labels)[1]:
            from voxcli.io.labels import read_labels

            cloud, labels = cloud.with_fields({"label": read_labels(labels, len(cloud))}), "label"
        thinning = dataclasses.replace(thinning, rules={labels: "vote", **thinning.rules})
    timer.lap("read")
    done = thin_cloud(cloud, settings.request, thinning, backend, timer)
    warnings = [*done.warnings, *degree_warnings(cloud, done.record.lattice.size)]
    if output is not None:
        warnings += write_chunks(output, len(done.counts), lambda: done.chunks(CHUNK_ROWS), overwrite)
        for name, path in beside.items():
            with atomic_write(path, overwrite) as file:
                np.save(file, getattr(done, name))
        timer.lap("write")
    report = make_report(inputs, output, done.record, backend, timer, warnings)
    kept = int(done.counts.sum())
    report["dropped"]["min_points"] = report["points_kept"] - kept
    report.update(
        crs_report(cloud), points_kept=kept, keep=thinning.keep, rules=done.rules, also_written=beside
    )
    report.update(voxels=len(done.counts), most_points_in_a_voxel=int(done.counts.max(initial=0)))
    return report
