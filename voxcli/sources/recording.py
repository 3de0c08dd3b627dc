"""Listing the scans of a folder, a bag or some files, and giving them their times and poses."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from voxcli.errors import DataError, UsageError
from voxcli.io.formats import FORMATS, is_bag
from voxcli.options.text_files import Calibration
from voxcli.request import Request
from voxcli.sources import layouts
from voxcli.sources.layouts import Layout
from voxcli.sources.poses import Poses, read_poses
from voxcli.sources.scans import Recording, Scan
from voxcli.sources.times import natural_order, number_in_name, read_times, time_in_name
from voxcli.support.file_cache import FileCache
from voxcli.support.motion import Matrix, compose, is_rigid, relative

_NO_TR = (
    "the odometry images come with such a file; take calib.txt from KITTI's odometry calibration download"
)

# A data loader that reads one posed scan at a time would otherwise parse these files for each.
_POSES = FileCache[Poses](250_000, lambda poses: len(poses.matrices))
_TIMES = FileCache[list[int]](250_000, len)


def open_recording(inputs: Sequence[Any], request: Request) -> Recording:
    """`inputs` is one folder, or the bags of one recording, or files or `Scan`s in their order."""
    first = inputs[0]
    if isinstance(first, str) and all(isinstance(one, str) and is_bag(one) for one in inputs):
        from voxcli.sources.bags.frames import open_bags

        return _posed(open_bags(inputs, request), request)
    if len(inputs) == 1 and isinstance(first, str) and os.path.isdir(first):
        layout = layouts.at(first) or layouts.around(first)
        return _posed(_of_files(first, list_scans(first, layout), layout), request)
    if wrong := [one for one in inputs if isinstance(one, str) and (os.path.isdir(one) or is_bag(one))]:
        raise UsageError(f"{wrong[0]}: is a recording of its own; give it alone, or use voxcli batch")
    if not isinstance(first, str):
        return _posed(Recording("the clouds", list(inputs)), request)
    folders = {os.path.dirname(path) for path in inputs}
    layout = layouts.around(*folders) if len(folders) == 1 else None
    return _posed(_of_files(first, inputs, layout), request)


def list_scans(folder: str, layout: Layout | None, suffix: str | None = None) -> list[str]:
    if layout is not None and layout.suffix is None:
        return [folder]
    folder = folder if layout is None else layout.scans
    try:
        names = [name for name in os.listdir(folder or ".") if not name.startswith(".")]
    except OSError as error:
        raise DataError(f"{folder}: cannot be listed ({error.strerror}); check its permissions") from error
    clouds = tuple(f".{name}" for name in FORMATS if name != "txt")
    wanted = (suffix,) if suffix else clouds if layout is None else (str(layout.suffix), ".pcd", ".ply")
    paths = [os.path.join(folder, name) for name in names if name.lower().endswith(wanted)]
    if len(kinds := {os.path.splitext(path)[1].lower() for path in paths}) != 1:
        held = f"files of several kinds ({', '.join(sorted(kinds))})" if kinds else "no point cloud"
        raise DataError(f"{folder}: holds {held}; name the scans' files")
    return sorted(paths, key=natural_order)


def _of_files(source: str, paths: Sequence[str], layout: Layout | None) -> Recording:
    scans = [Scan(path, number=number_in_name(path), time=time_in_name(path)) for path in paths]
    if layout is None:
        return Recording(source, scans)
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
        scans[place] = scan._replace(reader=layout.reader, files=layout.files)
    return Recording(source, scans, layout, files=(layout.times,) if layout.times else ())


def _posed(recording: Recording, request: Request) -> Recording:
    """The scans that `frames` leaves, with their poses if the request needs them."""
    source, every, layout, warnings, files, _ = recording
    if request.has_window and all(scan.number is not None for scan in every):
        every = sorted(every, key=lambda scan: scan.number or 0)  # a shell puts 10.bin before 2.bin
    places = range(len(every))[slice(*request.frames or (None,))]
    if not places:
        raise DataError(f"{source}: has {len(every):,} scans, and none is left to read; check --frames")
    asked, calib = request.poses, request.calib
    if not request.needs_poses or recording.posed:
        if calib is not None:
            raise UsageError(
                "--calib turns a camera's poses into the lidar's; give it with a file of --poses"
            )
        return recording._replace(scans=[every[place] for place in places])

    own = layout.poses if layout else None
    if asked in (None, "auto"):
        if own is None or not os.path.exists(own):
            cause = f"{own} is missing" if own else "there are none of its own"
            alone = ", or --ahead 0 for the scan alone" if request.ahead else ""  # a preset may have asked
            raise DataError(f"{source}: needs poses, and {cause}; give --poses FILE{alone}")
        asked = own
    poses = (
        _POSES.get(asked, lambda: read_poses(asked), lambda _: [asked])
        if isinstance(asked, str)
        else read_poses(asked)
    )
    if calib is None and layout is not None and layout.calib:
        is_own = isinstance(asked, str) and own and os.path.exists(own) and os.path.samefile(asked, own)
        if os.path.exists(layout.calib) and (is_own or poses.look_like_a_cameras()):
            calib = layout.calib
    if calib is None and poses.look_like_a_cameras():
        warnings += (f"{poses.source}: the poses move along z, as a camera's do; if they are, give --calib",)
    pose_of, to_camera = _matcher(poses, every), _camera(calib)
    paths = [scan.path for scan in every]
    if pose_of == poses.matrices.__getitem__ and sorted(paths) == paths != sorted(paths, key=natural_order):
        warnings += (
            f"{source}: scans and poses pair in the order given, where a shell puts 10 before 2; if that is "
            "wrong, give the scans' folder",
        )
    scans = []
    for place in places:
        try:
            pose = pose_of(place)
        except LookupError as error:
            scans.append(
                every[place]._replace(fault=every[place].fault or f"{every[place].name}: {error.args[0]}")
            )
        else:
            pose = relative(to_camera, compose(pose, to_camera)) if to_camera else pose
            scans.append(every[place]._replace(pose=pose))
    files += tuple(file for file in (asked, calib) if isinstance(file, str))
    return Recording(source, scans, layout, warnings, files)


def _camera(calib: str | None) -> Matrix | None:
    matrix = None if calib is None else Calibration(calib).matrix(12, "Tr", fix=_NO_TR)
    if matrix is not None and not is_rigid(matrix, 0.01):
        raise DataError(f"{calib}: Tr is no rigid motion; give the matrix from the lidar to the camera")
    return matrix


def _matcher(poses: Poses, scans: Sequence[Scan]) -> Callable[[int], Matrix]:
    """From a scan's place to its pose. LookupError is that scan's own fault, and spares the others."""
    count, whole = len(poses.matrices), [scan for scan in scans if not scan.fault]

    def by_time(place: int) -> Matrix:
        try:
            return poses.at(scans[place].time or 0)
        except DataError as error:
            raise LookupError(str(error)) from None

    def by_number(place: int) -> Matrix:
        if (number := scans[place].number or 0) >= count:
            raise DataError(f"{poses.source}: has {count:,} poses, too few for {scans[place].name}; give all")
        return poses.matrices[number]

    if poses.times is not None and all(scan.time is not None for scan in whole):
        return by_time
    if poses.times is None and all(scan.number is not None and scan.frame is None for scan in scans):
        return by_number
    if count != len(scans):
        raise DataError(
            f"{poses.source}: has {count:,} poses for {len(scans):,} scans, and they share neither times nor "
            "numbers; give one pose for each scan, in their order"
        )
    return poses.matrices.__getitem__
