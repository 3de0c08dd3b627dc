"""From scans to an occupancy grid: steps, precision, beams. Only one scan is in memory at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud, Sensors
from voxcli.errors import UsageError
from voxcli.grid import Lattice, float32_resolves, format_numbers
from voxcli.operations.common.lattices import bounds_of, lattice_for
from voxcli.operations.occupancy.layouts import layout_warnings, model_input
from voxcli.operations.occupancy.mapper import Mapper
from voxcli.operations.occupancy.result import Occupancy
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, apply_steps
from voxcli.support.copies import with_members
from voxcli.support.timing import Timer

# Gives a chunk for each scan, and is called twice if the lattice depends on the points.
Scans = Callable[[], Iterable[Chunk]]

# These formats hold several separate scans. In any other, all sensors belong to one scan.
_SEVERAL_SCANS = ("e57", "ptx")


def map_scans(
    scans: Scans, request: Request, backend: Backend, timer: Timer, check: Callable[[Lattice], None]
) -> Occupancy:
    """`check` may refuse the lattice, before any beam is traced."""

    def selections() -> Iterator[Selection]:
        for chunk in scans():
            timer.lap("read")
            for scan in _split_scans(_with_sensor(chunk, request)):
                yield apply_steps([scan], request, beams=not request.no_beams)

    lattice, warnings = _lattice(selections(), request, backend)
    check(lattice)
    mapper, first_scan, notes = Mapper(lattice, backend, request), None, dict.fromkeys(warnings)
    for chosen in selections():
        cloud = chosen.cloud
        scan = cloud.table(XYZ, lattice.dtype), cloud.sensors, chosen.labels
        timer.lap("prepare")
        mapper.add(*scan, chosen.dropped)
        if first_scan is None and request.layout == "semantickitti":
            alone = Mapper(lattice, backend, request.replace(scan_counts=False, free_seen_through=None))
            alone.add(*scan)
            first_scan = model_input(alone.finish())
        notes.update(dict.fromkeys(cloud.warnings))
        timer.lap("beams")
    grid = mapper.finish()
    timer.lap("finish")
    warnings = (*notes, *_grid_warnings(grid, request), *layout_warnings(grid, request.layout))
    return with_members(grid, first_scan=first_scan, warnings=warnings)


def _with_sensor(chunk: Chunk, request: Request) -> Chunk:
    positions, which = chunk.cloud.sensors
    if request.sensor is not None:
        positions, which = np.array([request.sensor]), None
    elif which is not None and chunk.cloud.format not in _SEVERAL_SCANS:
        # Merge duplicates: a file that was read in chunks lists each sensor once per chunk.
        _, firsts, alike = np.unique(positions, axis=0, return_index=True, return_inverse=True)
        positions, which = positions[np.sort(firsts)], firsts.argsort().argsort()[alike.ravel()][which]
    return chunk._replace(cloud=dataclasses.replace(chunk.cloud, sensors=Sensors(positions, which)))


def _split_scans(chunk: Chunk) -> Iterator[Chunk]:
    positions, which = chunk.cloud.sensors
    if which is None or chunk.cloud.format not in _SEVERAL_SCANS:
        yield chunk
        return
    for number, position in enumerate(positions):
        scan = chunk.take(np.flatnonzero(which == number))
        yield scan._replace(cloud=dataclasses.replace(scan.cloud, sensors=Sensors(position[None])))


def _lattice(
    selections: Iterable[Selection], request: Request, backend: Backend
) -> tuple[Lattice, tuple[str, ...]]:
    """The lattice that `voxelize` would use for all scans joined, and any warnings."""
    grid, corners = request.grid, np.empty((0, 3))
    like = Cloud(dict.fromkeys(XYZ, np.empty(0, np.float32)))
    if grid.range is None or not float32_resolves(grid, None):
        for cloud, *_ in selections:
            like = like if like.precise else cloud.part(0, 0)
            if grid.range is None and (bounds := bounds_of(cloud, request, backend)):
                corners = np.vstack([corners, bounds])
    ends: Any = [tuple(end(corners, axis=0).tolist()) for end in (np.min, np.max)] if len(corners) else None
    return lattice_for(like, request, ends)


def _grid_warnings(grid: Occupancy, request: Request) -> Iterator[str]:
    box = np.array(grid.lattice.box())
    if grid.history["points"] == sum(grid.history["dropped"].values()):
        yield f"no voxel is occupied: no point is left in {format_numbers(box)}; check --range and the steps"
    elif (
        request.sensor is None
        and not request.no_beams
        and not grid.sensors.any()
        and np.abs(box).max() > 20 * (box[3:] - box[:3]).max()
    ):
        yield "no sensor is named, so the beams start at 0,0,0, far from the points; give --sensor"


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
