"""Finding the label files that come with a dataset's scans."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence

from voxcli.sources.scans import Scan


def own_label_file(scan: Scan, is_file: Callable[[str], bool]) -> str | None:
    """For velodyne/NAME.bin, that is SemanticKITTI's labels/NAME.label, or else NAME.label beside it."""
    if scan.frame is not None or scan.cloud is not None:
        return None
    folder, name = os.path.split(scan.path)
    file = (name.rpartition(".")[0] or name) + ".label"
    for place in _label_folders(folder):
        if is_file(place + file):
            return place + file
    return None


@functools.lru_cache(maxsize=64)
def _label_folders(folder: str) -> tuple[str, str]:
    """Each ends in a separator, unless it is the working folder."""
    if "://" in folder:
        return f"{folder.rpartition('/')[0]}/labels/", f"{folder}/"
    labels = os.path.normpath(os.path.join(folder, os.pardir, "labels"))
    return os.path.join(labels, ""), os.path.join(folder, "")


def with_label_faults(scans: Sequence[Scan], required: bool) -> Sequence[Scan]:
    """Gives a fault to each scan with no labels, if they are `required` or another of the scans has some."""
    if not required and (len(scans) == 1 or not any(scan.labels for scan in scans)):
        return scans
    fix = "leave --labels auto out" if required else "add it, or give --no-labels"
    return [
        scan
        if scan.labels or scan.fault
        else scan._replace(fault=f"{scan.name}: has no .label file beside it or in ../labels; {fix}")
        for scan in scans
    ]
