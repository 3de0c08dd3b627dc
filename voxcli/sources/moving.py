"""Finding the points that move: those that other scans of the recording saw through.

Counts of the voxels that beams cross cannot tell that, because a beam that grazes a road or a pole crosses
its voxels. So each scan becomes an image of how far it saw (`csrc/range_images.cpp`), and the other scans'
points are looked up in it. A beam may still slip past something thin, so a point's neighbours must agree.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import BackendError, DataError, UsageError
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.sources.sample import NEIGHBOUR_STEPS, Sample
from voxcli.sources.scans import Scan
from voxcli.support.machine import available_cores
from voxcli.support.motion import IDENTITY, Matrix, compose, relative
from voxcli.support.timing import UNTIMED, Progress

try:
    import _voxcli_kernels as native
except ImportError as error:
    raise BackendError(
        f"--drop-moving needs the native kernels ({error}); install a C++17 compiler, then reinstall voxcli"
    ) from error

_MOST_VOTES = 3  # that a point counts with among its neighbours
# A point's neighbours are those in the 3 x 3 x 3 cells around its own. The cells reach 409 m from the sensor.
_CELLS = Lattice("float32", (0.4,) * 3, (0.0,) * 3, (-1024, -1024, -256), (2048, 2048, 512))
_NEAREST = 0.05  # metres; anything nearer is a missed return
_LIKELY_SHARE = 0.2  # of the points; even dense traffic has fewer that move
_QUIET_SCANS = 50  # fewer take too short a time for progress to be shown


class _Seen(NamedTuple):
    """A scan, with its sensor at 0,0,0."""

    points: NDArray[np.float32]  # [N, 4], with room for the votes in the last column
    image: Any
    pose: Matrix


def with_moving(
    sample: Sample, read: Callable[[Scan], Cloud], threads: int | None, progress: Progress | None
) -> Sample:
    """Each scan gets the option `moving`: a bit for each point, packed. Few scans are in memory at a time."""
    scans, wanted = sample.nearby_scans, set(map(_identity, sample.scans))
    if len(scans) < 2:
        alone = not_used("drop_moving", "it compares scans, and there is only one")
        return sample._replace(warnings=(*sample.warnings, alone))
    seen: dict[int, _Seen] = {}
    moving, points, dropped, any_depth, any_near = {}, 0, 0, False, False
    for place in (place for place, scan in enumerate(scans) if _identity(scan) in wanted):
        others = [
            one for step in NEIGHBOUR_STEPS for one in (place - step, place + step) if 0 <= one < len(scans)
        ]
        seen = {one: known for one, known in seen.items() if one >= place - NEIGHBOUR_STEPS[-1]}
        seen |= {
            one: _look_at(read(scans[one]), scans[one]) for one in sorted({place, *others} - seen.keys())
        }
        own, neighbours = seen[place], [seen[one] for one in others]
        if scans[place].pose is None and all(one.pose == IDENTITY for one in (own, *neighbours)):
            raise UsageError("--drop-moving needs to know where the sensor was; give --poses as well")
        moves = _moves(own, neighbours, threads or available_cores())
        moving[_identity(scans[place])] = np.packbits(moves)
        points, dropped = points + len(moves), dropped + int(np.count_nonzero(moves))
        any_depth, any_near = (
            any_depth or own.image.sees_anything,
            any_near or (len(moves) > 0 and _is_in_metres(own.points)),
        )
        seen[place] = own._replace(points=own.points[:0].copy())  # from now on it is only a neighbour
        if progress is not None and len(wanted) > _QUIET_SCANS:
            progress("comparing", len(moving), len(wanted))
    if points and not any_near:
        raise DataError(
            f"{sample.name}: most points are over 400 m from the sensor, where --drop-moving cannot tell "
            "what moves; bring them to metres with --scale, or to the sensor's frame"
        )
    if points and not any_depth:
        raise DataError(
            f"{sample.name}: --drop-moving needs scans with beams above and below each other; leave it out "
            "for a 2D lidar"
        )
    if dropped > _LIKELY_SHARE * points:
        raise DataError(
            f"{sample.name}: --drop-moving would drop {dropped / points:.0%} of the points, and at most "
            f"{_LIKELY_SHARE:.0%} ever move; check the poses, give --deskew for a fast sensor, or leave it "
            "out"
        )
    return sample._replace(
        scans=tuple(scan.with_options(moving=moving[_identity(scan)]) for scan in sample.scans)
    )


def _is_in_metres(points: NDArray[np.float32]) -> bool:
    reach = np.abs(points[::16, :3]).max(axis=1)
    return bool(np.count_nonzero(reach > 400) <= np.count_nonzero((reach <= 400) & (reach > 0)))


def _identity(scan: Scan) -> tuple[str, Matrix | None]:
    """A file may be given twice, with two poses."""
    return scan.name, scan.pose


def _look_at(cloud: Cloud, scan: Scan) -> _Seen:
    sensor, points = cloud.sensors.positions[0].tolist(), np.empty((len(cloud), 4), np.float32)
    with np.errstate(all="ignore"):
        for column, axis, start in zip(points.T, XYZ, sensor, strict=False):
            column[:] = cloud[axis] - np.float64(start) if start else cloud[axis]
    x, y, z = sensor
    return _Seen(
        points,
        native.RangeImage(points),
        compose(scan.pose or IDENTITY, (1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z)),
    )


def _moves(own: _Seen, nearby_scans: list[_Seen], threads: int) -> NDArray[np.bool_]:
    votes = np.empty(len(own.points), np.uint8)
    views = [(one.image, relative(one.pose, own.pose)) for one in nearby_scans]
    native.count_seen_through(own.points, views, threads, votes)
    voted = np.flatnonzero(votes)
    votes[voted[np.abs(own.points[voted, :3]).max(axis=1, initial=0) < _NEAREST]] = 0
    own.points[:, 3] = np.minimum(votes, _MOST_VOTES)
    # Each further neighbour has its own chance of a mistake, and a lone one cannot give more than one vote.
    needed = min(len(nearby_scans) / 2, max(1, len(nearby_scans) / 10))
    return (votes > 0) & (_votes_around(own.points) > needed)


def _votes_around(points: NDArray[np.float32]) -> NDArray[np.float64]:
    """The mean of the votes of each point's neighbours, or 0 if its own cell has no vote."""
    cells = backends.shared("cpu").voxelize(
        points[:, :3], points, _CELLS, Request(point_map=True, threads=1), UNTIMED
    )
    (z, y, x), (width, depth, _) = cells.coords.T.astype(np.int64), _CELLS.shape
    keys, voted = (z * depth + y) * width + x, np.flatnonzero(cells.features[:, 3])
    running = np.zeros((2, len(keys) + 1))
    running[:, 1:] = np.cumsum([cells.features[:, 3], cells.counts], axis=1)
    totals = np.zeros((2, len(voted)))
    for up, ahead in itertools.product((-1, 0, 1), repeat=2):  # three cells along x have adjacent keys
        middle = keys[voted] + (up * depth + ahead) * width
        totals += running[:, keys.searchsorted(middle + 2)] - running[:, keys.searchsorted(middle - 1)]
    means = np.zeros(len(keys) + 1)  # the last is for the points that have no cell
    means[voted] = totals[0] / totals[1]
    return means[cells.point_to_voxel]
