"""From scans to an occupancy grid: steps, precision, beams. Memory does not grow with the scans."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cells.borders import goes_by_decimals, places, voxelizing_lattice
from voxcli.cells.lattices import bounds_of
from voxcli.cloud import METRES, XYZ, Cloud, Sensors, UnknownSensors
from voxcli.errors import DataError, UsageError
from voxcli.grid import Lattice, float32_resolves, format_numbers
from voxcli.io.source import WITH_A_SENSOR_MARK
from voxcli.operations.facts import system_of
from voxcli.operations.occupancy.cut_beams import CutBeams, cut_beams
from voxcli.operations.occupancy.layouts import is_benchmarks_grid, layout_warnings, model_input
from voxcli.operations.occupancy.line_of_sight import is_layered, is_sorted_by_height
from voxcli.operations.occupancy.mapper import Mapper
from voxcli.operations.occupancy.result import Occupancy
from voxcli.request import Request
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk, Selection
from voxcli.support.copies import with_members
from voxcli.support.machine import is_limited
from voxcli.support.second_thread import SecondThread
from voxcli.support.timing import Timer
from voxcli.warning import DataWarning, VoxcliWarning, Warnings

if TYPE_CHECKING:
    from voxcli.operations.occupancy.band import Obstacles

# Gives a chunk for each scan, and is called twice if the lattice depends on the points.
Scans = Callable[[], Iterable[Chunk]]

# These formats hold several separate scans. In any other, all sensors belong to one scan.
_SEVERAL_SCANS = ("e57", "ptx")
# A sensor is not at 0,0,0 if the points are over so many metres and so many of their extents from there.
_FAR_METRES, _FAR_EXTENTS = 100, 10
_SMALL_SCAN = 1 << 20  # points. The next scan is read while one of up to so many is traced
_NO_SENSOR_FIX = "give --no-beams for a finished map, or --sensor X,Y,Z for a single scan"


def map_scans(
    scans: Scans,
    request: Request,
    backend: Backend,
    timer: Timer,
    prepare: Callable[[Lattice], Obstacles | None],
) -> Occupancy:
    """`prepare` may refuse the lattice before any beam is traced, and says if obstacles are to be found."""

    def selections(dtype: str) -> Iterator[tuple[Selection, CutBeams | None]]:
        for chunk in scans():
            timer.lap("read")
            for scan in _split_scans(_with_sensor(chunk, request)):
                chosen = apply_steps(
                    [scan], request, backend, dtype=dtype, sensors=True, beams=not request.no_beams
                )
                yield chosen, cut_beams(scan, chosen, request)

    lattice, warnings = _lattice(selections("float64"), request, backend)
    mapper, first_scan, crs = Mapper(lattice, backend, request, prepare(lattice)), None, None
    notices = dict[VoxcliWarning, None].fromkeys(warnings)
    with SecondThread(1 if is_limited() else request.threads, most_waiting=1) as thread:
        for number, (chosen, cut) in enumerate(selections(lattice.dtype)):
            cloud = chosen.cloud
            if not number and request.sensor is None and cloud.sensors.is_origin:
                _require_sensor_at_origin(cloud, lattice, request, backend)
            if crs is None and cloud.crs is not None:
                crs, about_crs = system_of(cloud, request)
                notices.update(dict.fromkeys(about_crs))
            scan = _beam_ends(cloud, lattice, request, backend), cloud.sensors, chosen.labels
            timer.lap("prepare")
            add = functools.partial(mapper.add, *scan, chosen.dropped, cut)
            if number and chosen.points <= _SMALL_SCAN:
                thread.start(add)
            else:
                thread.wait()
                add()
            if not number and request.layout == "semantickitti":
                alone = Mapper(lattice, backend, request.replace(scan_counts=False))
                alone.add(*scan)
                first_scan = model_input(alone.finish())
            notices.update(dict.fromkeys(cloud.notices))
            timer.lap("beams")
    timer.lap("beams")
    grid = mapper.finish()
    timer.lap("finish")
    return with_members(
        grid,
        first_scan=first_scan,
        history={**grid.history, **({"crs": crs} if crs else {})},
        notices=(*notices, *_empty_warnings(grid), *layout_warnings(lattice, request.layout)),
    )


def _beam_ends(cloud: Cloud, lattice: Lattice, request: Request, backend: Backend) -> NDArray[Any]:
    """The points, with those on a border moved just far enough to be in the cell that `voxelize` gives."""
    xyz = cloud.table(XYZ, lattice.dtype)
    if not goes_by_decimals(cloud, request):
        return xyz
    return np.minimum(places(cloud, lattice, request, backend), xyz + np.array(lattice.size, xyz.dtype) / 128)


def _require_sensor_at_origin(cloud: Cloud, lattice: Lattice, request: Request, backend: Backend) -> None:
    """For a first scan whose file names no sensor, and that no step has moved away."""
    if request.layout == "occ3d" and request.transform is None and is_benchmarks_grid(lattice, "occ3d"):
        raise DataError(
            f"{cloud.source}: is in the lidar's frame, and Occ3D's grid is in the vehicle's, so the road "
            "would be below it; give the lidar's mount as --transform, or --sensor if the points are moved "
            "already"
        )
    if request.no_beams or max(map(abs, lattice.box())) < _FAR_METRES or cloud.is_moved:
        return
    if (bounds := bounds_of(cloud, request, backend)) is not None:
        low, high = np.array(bounds)
        if np.abs(np.clip(0, low, high)).max() > max(_FAR_METRES, _FAR_EXTENTS * (high - low).max()):
            raise DataError(f"{cloud.source}: names no sensor, and lies far from 0,0,0; {_NO_SENSOR_FIX}")


def _with_sensor(chunk: Chunk, request: Request) -> Chunk:
    positions, which = chunk.cloud.sensors
    if request.sensor is not None:
        positions, which = np.array([request.sensor]), None
    elif not (request.no_beams or "pose" in chunk.options) and (cause := why_no_scan(chunk.cloud, request)):
        raise DataError(f"{chunk.cloud.source}: {cause}; {_NO_SENSOR_FIX}")
    elif which is not None and chunk.cloud.format not in _SEVERAL_SCANS:
        # Merge duplicates: a file that was read in chunks lists each sensor once per chunk.
        _, firsts, alike = np.unique(positions, axis=0, return_index=True, return_inverse=True)
        positions, which = positions[np.sort(firsts)], firsts.argsort().argsort()[alike.ravel()][which]
    return chunk._replace(cloud=dataclasses.replace(chunk.cloud, sensors=Sensors(positions, which)))


def why_no_scan(cloud: Cloud, request: Request) -> str | None:
    """Why beams cannot start where the cloud has its sensors, if they cannot."""
    is_georeferenced = cloud.crs not in (None, METRES)
    if isinstance(cloud.sensors, UnknownSensors) or (is_georeferenced and cloud.sensors.is_origin):
        return "is a survey, a merged map or a moved scan, and does not say where its sensor was"
    # A program, a bag's frames and a benchmark's rules each say where the sensor was.
    if cloud.format in ("array", "bag") or request.is_for_a_benchmark or not cloud.sensors.is_origin:
        return None
    if cloud.format not in WITH_A_SENSOR_MARK and is_sorted_by_height(cloud):
        return "is sorted as a thinned cloud is, and its format cannot say if it is one scan or a merged map"
    if is_layered(cloud):
        return (
            "seems to be a merged map, or a scan whose sensor was not at 0,0,0: seen from there, many of its "
            "points lie behind others"
        )
    return None


def _split_scans(chunk: Chunk) -> Iterator[Chunk]:
    positions, which = chunk.cloud.sensors
    if which is None or chunk.cloud.format not in _SEVERAL_SCANS:
        yield chunk
        return
    for number, position in enumerate(positions):
        scan = chunk.take(np.flatnonzero(which == number))
        yield scan._replace(cloud=dataclasses.replace(scan.cloud, sensors=Sensors(position[None])))


def _lattice(
    selections: Iterable[tuple[Selection, CutBeams | None]], request: Request, backend: Backend
) -> tuple[Lattice, Warnings]:
    """The lattice that `voxelize` would use for all scans joined, and the ends of their cut beams."""
    grid, corners = request.grid, np.empty((0, 3))
    like = Cloud(dict.fromkeys(XYZ, np.empty(0, np.float32)))
    if grid.range is None or not float32_resolves(grid, None):
        for (cloud, *_), cut in selections:
            like = like if like.precise else cloud.part(0, 0)
            if grid.range is None and (bounds := bounds_of(cloud, request, backend)):
                corners = np.vstack([corners, bounds])
            if grid.range is None and cut and (bounds := backend.bounds(cut.ends, request.threads)):
                corners = np.vstack([corners, bounds])
    ends: Any = [tuple(end(corners, axis=0).tolist()) for end in (np.min, np.max)] if len(corners) else None
    return voxelizing_lattice(like, request, ends)


def _empty_warnings(grid: Occupancy) -> Warnings:
    if grid.history["points"] > sum(grid.history["dropped"].values()):
        return ()
    cause = f"no voxel is occupied: no point is left in {format_numbers(grid.lattice.box())}"
    return (DataWarning("empty", cause, "check --range and the steps"),)


def own_sensors(sensor: Any, points: int) -> Sensors:
    """Build `Sensors` from one x, y, z sensor position per point."""
    positions = np.array(sensor, np.float64)
    if positions.shape != (points, 3):
        raise UsageError(
            f"the sensor has shape {list(positions.shape)}; give X,Y,Z, or such a row for each point"
        )
    moves = np.ones(points, bool)
    moves[1:] = (positions[1:] != positions[:-1]).any(axis=1)
    return Sensors(positions[moves], np.cumsum(moves) - 1)
