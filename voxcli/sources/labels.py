"""Finding the label files that come with a dataset's scans."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from voxcli.errors import UsageError
from voxcli.sources.scans import Scan
from voxcli.support.words import counted


class LabelFinder:
    """`may_hold_labels` lets a batch rule out a whole folder, and spare each of its scans the look."""

    def __init__(self, is_file: Callable[[str], bool], may_hold_labels: Callable[[str], bool]) -> None:
        self._is_file, self._may_hold_labels = is_file, may_hold_labels
        self._places: dict[str, list[str]] = {}  # where to look, by the scans' folder

    def file_of(self, scan: Scan) -> str | None:
        """For velodyne/NAME.bin, that is SemanticKITTI's labels/NAME.label, or else NAME.label beside it."""
        if scan.frame is not None or scan.cloud is not None:
            return None
        folder, separator, name = scan.path.replace(os.sep, "/").rpartition("/")
        if folder not in self._places:
            places = _label_folders(folder or separator)
            self._places[folder] = list(filter(self._may_hold_labels, places))
        for place in self._places[folder]:
            if self._is_file(path := f"{place}{name.rpartition('.')[0] or name}.label"):
                return path
        return None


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
    fix = "give --labels the field or the file that holds them" if required else "add it, or give --no-labels"

    def with_fault(scan: Scan) -> Scan:
        where = "beside it or in ../labels" if scan.cloud is None else "since it is in memory"
        return scan._replace(fault=f"{scan.name}: has no .label file {where}; {fix}")

    return [scan if scan.labels or scan.fault else with_fault(scan) for scan in scans]


def with_given_labels(scans: Sequence[Scan], files: Sequence[str]) -> list[Scan]:
    if len(files) != len(scans):
        raise UsageError(
            f"--labels is given {len(files)} times for {counted(len(scans), 'input')}; "
            "give it once, or for each"
        )
    return [scan._replace(labels=file) for scan, file in zip(scans, files, strict=True)]
