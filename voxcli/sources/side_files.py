"""What a scan's steps need from the files around it: a calibration, an image's size and sweeps."""

from __future__ import annotations

import math
import os

from voxcli.errors import DataError, UsageError
from voxcli.settings.frameworks.model import MMDETECTION3D, Sweeps
from voxcli.settings.values import Settings
from voxcli.sources.scans import Scan
from voxcli.steps.base import ScanOptions


def has_side_files(settings: Settings) -> bool:
    return settings.sweeps is not None or _needs_camera(settings)


def _needs_camera(settings: Settings) -> bool:
    camera = settings.request.camera_view
    return camera is not None and (isinstance(camera, str) or settings.request.image_size is None)


def with_side_files(scan: Scan, settings: Settings) -> list[Scan]:
    """The scan with its own values for steps, and then any sweeps that a model adds to it."""
    if scan.cloud is not None:  # a step that needs a side file says so itself
        if settings.sweeps is not None:
            raise UsageError("the model merges sweeps from other files; give the scan's path to load")
        return [scan]
    if _needs_camera(settings):
        scan = _with_camera(scan, settings)
    return [scan] if settings.sweeps is None else _with_sweeps(scan, settings.sweeps, settings)


def _with_camera(scan: Scan, settings: Settings) -> Scan:
    from voxcli.sources.layouts.kitti_object import calibration_of, image_of
    from voxcli.steps.camera_view import read_camera

    request, calibration = settings.request, settings.side_files.get("camera_view")
    folder = os.path.dirname(os.path.abspath(scan.path))
    if request.camera_rule == MMDETECTION3D and folder.endswith("_reduced"):
        return scan.with_options(camera_view=None)  # its converter has cropped these
    if isinstance(camera := request.camera_view, str):
        calibration = calibration_of(scan.path, None if camera == "auto" else camera)
        scan = scan.with_options(calibration, camera_view=read_camera(calibration))
    if request.image_size is None:
        image, size = image_of(scan.path, calibration)
        scan = scan.with_options(image, image_size=size)
    return scan


def _with_sweeps(scan: Scan, rule: Sweeps, settings: Settings) -> list[Scan]:
    key, path = scan.with_options(time_lag=0.0), settings.infos
    if not rule.most:
        return [key]
    if path is None:
        raise UsageError(
            f"the model merges {rule.most} sweeps into each scan; give --infos, which lists them"
        )
    from voxcli.sources.infos import open_infos

    infos = open_infos(path)
    if infos.framework != rule.framework:
        raise DataError(
            f"{path}: has the infos of {infos.framework}; give those of {rule.framework}, the model's"
        )
    listed, near = infos.sweeps(scan.path, rule.most), ScanOptions()
    if rule.near is not None:
        box = (-rule.near[0], -rule.near[1], -math.inf, *rule.near, math.inf)
        near["drop_box"] = box + (settings.request.drop_box or ())
    if rule.framework != MMDETECTION3D and len(listed or ()) < rule.most:
        raise DataError(
            f"{path}: lists fewer than {rule.most} sweeps for {scan.path}; make the infos with more"
        )
    if listed is None:
        return [key, *[key.with_options(**near)] * rule.most * rule.pads]
    sweeps = []
    for sweep in listed:
        own = Scan(infos.locate(sweep, scan.path), options=near)
        is_rounded = rule.framework == MMDETECTION3D
        own = own.with_options(sweep_pose=sweep.matrix) if is_rounded else own.with_options(pose=sweep.matrix)
        sweeps.append(own.with_options(time_lag=sweep.time_lag))
    return [key, *sweeps]
