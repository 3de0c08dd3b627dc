"""An Argoverse 2 log. Its sweeps are in the vehicle's frame, and so are its poses."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterator

import numpy as np

from voxcli.cloud import Cloud, Sensors
from voxcli.errors import DataError
from voxcli.io.reading import Reading, read_chunks
from voxcli.sources.layouts.recognition import Layout, existing
from voxcli.sources.scans import Scan

SCANS = "sensors/lidar"
_POSES = "city_SE3_egovehicle.feather"
BESIDE = ("calibration", "map", "annotations.feather", _POSES)

# The first has the lasers from 0 to 31, the second the rest.
_LIDARS = ("up_lidar", "down_lidar")


def layout(root: str) -> Layout:
    found = Layout(
        "Argoverse 2 log",
        os.path.join(root, SCANS),
        ".feather",
        poses=os.path.join(root, _POSES),
        is_corrected=True,
    )
    if not (path := existing(root, "calibration/egovehicle_SE3_sensor.feather")):
        return found
    from voxcli.sources.poses.files import arrow_columns

    table = arrow_columns(path)
    try:
        positions = zip(*(map(float, table[name]) for name in ("tx_m", "ty_m", "tz_m")), strict=True)
        mounts = dict(zip(table["sensor_name"], positions, strict=True))
        places = tuple(mounts[name if name in mounts else _LIDARS[0]] for name in _LIDARS)
    except (KeyError, TypeError, ValueError):
        raise DataError(
            f"{path}: has no row for {_LIDARS[0]}; download the log's calibration again"
        ) from None
    return found._replace(reader=functools.partial(_with_mounts, places), files=(path,))


def _with_mounts(
    places: tuple[tuple[float, ...], ...], scan: Scan, reading: Reading, rows: int | None
) -> Iterator[Cloud]:
    for cloud in read_chunks(scan.path, reading, rows):
        sensors = Sensors(np.array(places[:1]))
        if "laser_number" in cloud.names:
            sensors = Sensors(np.array(places), (cloud["laser_number"] >= 32).view(np.uint8))
        yield dataclasses.replace(cloud, sensors=sensors)
