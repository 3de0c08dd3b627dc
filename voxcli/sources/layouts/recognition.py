"""Dataset folders. Each layout is a module here with

SCANS                               the folder of the scans, from the root
BESIDE                              the root's entries that are not scans, though some pass for clouds
layout(root) -> Layout | None       what the root holds, if it is of this kind
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from voxcli.sources.scans import Reader

_LAYOUTS = ("kitti_object", "kitti_sequence", "argoverse", "pointcept")


class Layout(NamedTuple):
    name: str
    scans: str  # the folder of the scans
    suffix: str | None  # None: that folder itself is the one scan
    labels: str | None = None  # a folder of .label files, or a field
    poses: str | None = None  # the expected pose file, which may not exist
    calib: str | None = None  # the lidar-to-camera calibration, if the poses are a camera's
    times: str | None = None
    reader: Reader | None = None
    is_sequence: bool = True
    files: tuple[str, ...] = ()  # the other files that reading a scan opens
    root: str = ""
    is_corrected: bool = False  # as in `Scan`


@functools.cache
def _modules() -> list[Any]:
    return [importlib.import_module(f"{__package__}.{name}") for name in _LAYOUTS]


def at(root: str) -> Layout | None:
    found = (module.layout(root) for module in _modules() if os.path.isdir(os.path.join(root, module.SCANS)))
    return next((layout._replace(root=root) for layout in found if layout), None)


def around(folder: str) -> Layout | None:
    """The layout whose scans are in `folder`."""
    whole = os.path.abspath(folder)
    for scans in {os.path.normpath(module.SCANS) for module in _modules() if module.SCANS}:
        if whole.endswith(os.sep + scans):
            return at(os.path.normpath(os.path.join(folder, *[".."] * (scans.count(os.sep) + 1))))
    return None


def scans_among(files: Sequence[str]) -> tuple[list[str], set[str]]:
    """Returns `files` without the layouts' auxiliary files, and the Pointcept scene folders among them.

    Only names are examined.
    """
    from voxcli.sources.layouts.pointcept import POINTS

    separator = "/" if files and "://" in files[0] else os.sep
    folders = [file.rpartition(separator)[0] for file in files]
    scenes = {
        folder for file, folder in zip(files, folders, strict=True) if file.endswith(separator + POINTS)
    }
    beside = {
        folder.removesuffix(scans) + separator + entry.replace("/", separator)
        for module in _modules()
        for folder in set(folders)
        if module.SCANS and folder.endswith(scans := separator + module.SCANS.replace("/", separator))
        for entry in module.BESIDE
    }
    kept = [
        file
        for file, folder in zip(files, folders, strict=True)
        if not (file in beside or folder in beside or (folder in scenes and file.endswith(".npy")))
    ]
    return kept, scenes


def existing(root: str, *names: str) -> str | None:
    return next((path for name in names if os.path.exists(path := os.path.join(root, name))), None)
