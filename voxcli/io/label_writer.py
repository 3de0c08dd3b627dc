"""Writing SemanticKITTI's `.label`: a uint32 for each point, with the class below and the instance above."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud, as_cloud
from voxcli.errors import DataError
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.options.values import Kind
from voxcli.steps.label_map import inverse
from voxcli.support.arrays import on_host
from voxcli.support.casting import cast


def write_labels(given: Any, path: PathLike, overwrite: bool, label_map: Any) -> None:
    labels, instances = _columns(given, path)
    if label_map is not None:
        labels = _unmapped(labels, label_map, path)
    fix = "give whole numbers from 0 up, and dropped points the label 0"
    if instances is None:  # the labels may have their instances in them already
        packed = cast(labels, "<u4", f"{path}: a label must be", fix)
    else:
        classes = cast(labels, "<u2", f"{path}: a label must be", fix)
        packed = cast(instances, "<u2", f"{path}: an instance must be", fix).astype("<u4") << 16 | classes
    with atomic_write(path, overwrite) as file:
        file.write(packed.tobytes())


def _columns(given: Any, path: PathLike) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The labels, and any instances."""
    if (
        isinstance(given, Cloud)
        or hasattr(given, "columns")
        or getattr(getattr(given, "dtype", None), "names", None)
    ):
        cloud = as_cloud(given)
        own = {name.casefold(): name for name in cloud.names}
        if "label" not in own:
            raise DataError(f"{path}: the cloud has no field named label; add it with with_fields")
        return on_host(cloud[own["label"]]), on_host(cloud[own["instance"]]) if "instance" in own else None
    labels = on_host(given)
    if labels.shape[1:] not in ((), (1,)) or not labels.ndim or labels.dtype.kind not in "fiub":
        raise DataError(
            f"{path}: the labels have shape {list(labels.shape)} and type {labels.dtype}; give one class for "
            "each point, such as the argmax of its scores"
        )
    return labels.reshape(-1), None


def _unmapped(labels: NDArray[Any], label_map: Any, path: PathLike) -> NDArray[Any]:
    candidates = Kind(inverse).checked("label_map", label_map)
    classes, places = np.unique(labels, return_inverse=True)
    if unknown := [one for one in classes.tolist() if one not in candidates]:
        raise DataError(
            f"{path}: the label map gives no class {unknown[0]}; pass its classes, {min(candidates)} to "
            f"{max(candidates)}, or leave label_map out for labels that are raw already"
        )
    raw = {one: candidates[one] for one in classes.tolist()}
    for one, several in raw.items():
        if len(several) > 1:
            raise DataError(
                f"{path}: the class {one} stands for the labels {', '.join(map(str, several))}; choose one "
                "with a learning_map_inv in the map's file, or leave label_map out to write the classes"
            )
    return np.array([label for (label,) in raw.values()], np.int64)[places]
