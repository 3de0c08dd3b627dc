"""Listing the scans of a folder, a bag or some files, with their times."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.io.formats import BAG_SUFFIXES, is_bag
from voxcli.request import Request
from voxcli.sources.folders import clouds_among, files_in, is_by_product
from voxcli.sources.layouts import recognition as layouts
from voxcli.sources.layouts.recognition import Layout
from voxcli.sources.scans import Recording, Scan
from voxcli.sources.times import in_recorded_order, number_in_name, read_times, times_in_names
from voxcli.support.file_cache import FileCache

# A data loader that reads one scan at a time would otherwise parse the file for each.
_TIMES = FileCache[list[int]](250_000, len)


def open_recording(inputs: Sequence[Any], request: Request) -> Recording:
    """`inputs` is one folder, or the bags of one recording, or files or `Scan`s in their order."""
    first = inputs[0]
    if isinstance(first, str) and all(isinstance(one, str) and is_bag(one) for one in inputs):
        from voxcli.sources.bags.clouds import open_bags

        return _chosen(open_bags(inputs, request), request)
    if len(inputs) == 1 and isinstance(first, str) and os.path.isdir(first):
        layout = layouts.at(first) or layouts.around(first)
        return _chosen(_of_files(first, list_scans(first, layout), layout)._replace(is_whole=True), request)
    if wrong := [one for one in inputs if isinstance(one, str) and (os.path.isdir(one) or is_bag(one))]:
        raise UsageError(f"{wrong[0]}: is a recording of its own; give it alone, or use voxcli batch")
    if not isinstance(first, str):
        return _chosen(Recording("the clouds", list(inputs)), request)
    folders = {os.path.dirname(path) for path in inputs}
    layout = layouts.around(*folders) if len(folders) == 1 else None
    return _chosen(_of_files(first, inputs, layout), request)


def list_scans(folder: str, layout: Layout | None, suffix: str | None = None) -> list[str]:
    if layout is not None and layout.suffix is None:
        return [folder]
    folder = folder if layout is None else layout.scans
    files = [file for file in files_in(folder) if not is_by_product(file)]
    if suffix or layout is not None:
        wanted = (suffix,) if suffix else (str(layout and layout.suffix), ".pcd", ".ply")
        paths = [file for file in files if file.lower().endswith(wanted)]
    else:  # a bag is a recording of its own, and a .txt file may as well hold the poses or the times
        paths = clouds_among([file for file in files if not file.lower().endswith((*BAG_SUFFIXES, ".txt"))])
    if len(kinds := {os.path.splitext(path)[1].lower() for path in paths}) != 1:
        held = f"files of several kinds ({', '.join(sorted(kinds))})" if kinds else "no point cloud"
        raise DataError(f"{folder}: holds {held}; name the scans' files")
    return in_recorded_order(paths)


def _of_files(source: str, paths: Sequence[str], layout: Layout | None) -> Recording:
    named, unsure = times_in_names(paths)
    scans = [
        Scan(path, number=number_in_name(path), time=time) for path, time in zip(paths, named, strict=True)
    ]
    if layout is None:
        return Recording(source, scans, unsure_name=unsure)
    file = layout.times
    times = _TIMES.get(file, lambda: read_times(file), lambda _: [file]) if file else None
    for place, scan in enumerate(scans):
        if times is not None and scan.number is not None:
            late = f"{layout.times}: has {len(times):,} times, and none for {scan.path}; give the whole file"
            scan = (
                scan._replace(time=times[scan.number])
                if scan.number < len(times)
                else scan._replace(fault=late)
            )
        scans[place] = scan._replace(
            reader=layout.reader, files=layout.files, is_corrected=layout.is_corrected
        )
    return Recording(
        source,
        scans,
        layout,
        files=(file,) if file else (),
        listed_times=None if times is None else len(times),
        unsure_name=unsure,
    )


def _chosen(recording: Recording, request: Request) -> Recording:
    """The scans that `frames` leaves, with their poses if the request needs them."""
    scans = recording.scans
    if request.has_window and all(scan.number is not None for scan in scans):
        scans = sorted(scans, key=lambda scan: scan.number or 0)  # a shell puts 10.bin before 2.bin
        recording = recording._replace(scans=scans)
    places = range(len(scans))[slice(*request.frames or (None,))]
    if not places:
        raise DataError(
            f"{recording.source}: has {len(scans):,} scans, and none is left to read; check --frames"
        )
    if request.needs_poses:
        from voxcli.sources.poses.posing import with_poses

        return with_poses(recording, places, request)
    if request.calib is not None:
        raise UsageError("--calib turns a camera's poses into the lidar's; give it with a file of --poses")
    warnings = (*recording.warnings, *(recording.check_times(request) if request.has_window else ()))
    return recording._replace(scans=[scans[place] for place in places], warnings=warnings)
