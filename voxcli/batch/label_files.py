"""Finding each scan's label file."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from voxcli.batch import storage
from voxcli.batch.storage import Stamp


class LabelFinder:
    """For velodyne/NAME.bin, SemanticKITTI's labels/NAME.label, or else NAME.label beside the scan."""

    def __init__(self, neighbours: Mapping[str, Stamp]) -> None:
        self._neighbours = neighbours
        self._places = functools.cache(_places)

    def find(self, scan: str) -> tuple[str, Stamp] | None:
        remote = storage.is_url(scan)
        folder, separator, name = scan.rpartition("/" if remote else os.sep)
        for place in self._places(folder or separator):
            candidate = storage.join(place, os.path.splitext(name)[0] + ".label")
            # A listing of velodyne/ alone has not seen labels/.
            ask = not remote or folder.endswith("/velodyne")
            if found := self._neighbours.get(candidate) or (storage.stamp(candidate) if ask else None):
                return candidate, found
        return None


def _places(folder: str) -> list[str]:
    """Where the labels of the scans in `folder` can be. One listing saves a question for each scan."""
    places = [storage.join(os.path.dirname(folder), "labels"), folder]
    return places if storage.is_url(folder) else list(filter(_may_hold_labels, places))


def _may_hold_labels(folder: str) -> bool:
    try:
        return any(name.lower().endswith(".label") for name in os.listdir(folder))
    except OSError as error:
        return isinstance(error, PermissionError)
