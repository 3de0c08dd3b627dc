"""Giving scans their sensor's place, where ranges, beams or `--drop-moving` go by it, or else a fault."""

from __future__ import annotations

from voxcli.options.table import OCCUPANCY
from voxcli.settings.values import Settings
from voxcli.sources.scans import NoPose, Recording, Scan


def with_sensors(recording: Recording, settings: Settings) -> Recording:
    """Only a bag's frames can tell that the sensor was not at the origin of the points."""
    request = settings.request
    has_rays = request.drop_moving or (settings.operation == OCCUPANCY and not request.no_beams)
    has_ranges = request.min_range is not None or request.max_range is not None
    if recording.bag is None or request.sensor is not None or not (has_rays or has_ranges):
        return recording
    from voxcli.sources.bags.lidars import frame_of, is_body, lidar_of
    from voxcli.sources.bags.worlds import has_a_worlds_name

    frame, scans = frame_of(recording.bag), recording.scans
    if is_body(frame) and not any(scan.is_corrected for scan in scans):
        lidar = lidar_of(recording.bag, frame)
        if lidar.mount is not None:
            return recording._replace(scans=[scan._replace(sensor=lidar.mount[3::4]) for scan in scans])
        if has_rays:  # a range from the robot's middle is still a range
            cause = f"the clouds are in {frame}, and {lidar.fault}, so the sensor's place is not known"
            return _faulty(recording, cause, "choose the sensor's own --topic, or give occupancy --sensor")
    if recording.trajectory is None and has_a_worlds_name(frame):
        cause = f"the clouds are in {frame}, so ranges and beams would start at its origin"
        return _faulty(recording, cause, "give --poses to start them at the sensor")
    if not any(scan.no_sensor for scan in scans):
        return recording
    return recording._replace(scans=[_left_out(scan, scan.no_sensor) for scan in scans])


def _left_out(scan: Scan, why: NoPose | None) -> Scan:
    return scan if why is None or scan.fault else scan.without_pose(why)


def _faulty(recording: Recording, cause: str, fix: str) -> Recording:
    fault = f"{recording.source}: {cause}; {fix}"
    return recording._replace(
        scans=[scan if scan.fault else scan._replace(fault=fault) for scan in recording.scans]
    )
