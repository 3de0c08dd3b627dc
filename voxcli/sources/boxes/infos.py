"""The boxes that a framework's info pickle lists for a scan."""

from __future__ import annotations

from typing import Any

import numpy as np

from voxcli.boxes import Boxes, Rows
from voxcli.errors import DataError
from voxcli.sources.boxes.files import checked, from_camera
from voxcli.sources.infos import Infos, numbers_of, open_infos, texts_of


def listed_boxes(path: str, scan: str) -> Boxes:
    infos = open_infos(path)
    row = infos.row_of(scan)
    try:
        rows, classes = (
            _of_openpcdet(row) if infos.framework == "OpenPCDet" else _of_mmdetection3d(row, infos)
        )
        if len(rows) != len(classes):
            raise ValueError(f"{len(rows)} boxes have {len(classes)} names")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"lack the entry {error}" if isinstance(error, KeyError) else f"are malformed ({error})"
        raise DataError(
            f"{path}: the boxes of {scan} {cause}; give the infos of a split with labels"
        ) from None
    return checked(rows, classes, None, lambda place: f"{path}: box {place} of {scan}")


def _seven(table: Rows) -> Rows:
    return table[:, :7].reshape(len(table), 7) if table.size else np.empty((0, 7))


def _of_openpcdet(row: Any) -> tuple[Rows, list[str]]:
    if "annos" not in row:
        return _seven(numbers_of(row["gt_boxes"])), texts_of(row["gt_names"])
    names = [name for name in texts_of(row["annos"]["name"]) if name != "DontCare"]  # which have no box
    return _seven(numbers_of(row["annos"]["gt_boxes_lidar"])), names


def _of_mmdetection3d(row: Any, infos: Infos) -> tuple[Rows, list[str]]:
    """Each dataset keeps its boxes in its own way."""
    names = {int(number): str(name) for name, number in infos.metainfo.get("categories", {}).items()}
    numbers = (int(numbers_of(one["bbox_label_3d"])) for one in row["instances"])
    labelled = [
        (one, names.get(number, str(number)))
        for one, number in zip(row["instances"], numbers, strict=True)
        if number != -1  # of no class that the model knows, whatever name is listed for that number
    ]
    # KITTI's DontCare regions have sides of -1, and only some files name them.
    kept = [
        (one, name) for one, name in labelled if name != "DontCare" and numbers_of(one["bbox_3d"][3]) != -1
    ]
    rows = _seven(np.array([[float(numbers_of(value)) for value in one["bbox_3d"][:7]] for one, _ in kept]))
    dataset = str(infos.metainfo.get("dataset") or infos.metainfo.get("DATASET")).lower()
    if dataset == "kitti":
        rows = from_camera(rows, numbers_of(row["images"]["CAM2"]["lidar2cam"]))
    elif dataset not in ("nuscenes", "lyft"):
        raise ValueError(f"they are of the dataset {dataset}, whose frame voxcli does not know")
    return rows, [str(name) for _, name in kept]
