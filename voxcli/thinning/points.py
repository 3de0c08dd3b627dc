"""From a cloud whose points have their voxels to one point per voxel."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.meanings import find
from voxcli.thinning.rules import RETURNS, Groups


def pick(cloud: Cloud, groups: Groups, keep: str) -> NDArray[Any]:
    """The real point that stands for each voxel; the first of equals."""
    if keep == "first":
        return groups.first_where()
    if keep != "nearest":
        heights = cloud["z"].astype(np.float64)
        return groups.lowest(heights if keep == "lowest" else -heights)
    distances = np.zeros(len(cloud))
    for values in map(cloud.fields.__getitem__, XYZ):
        away = groups.average(values)[groups.rows]
        away -= values
        distances += np.square(away, out=away)
    return groups.lowest(distances)


def thin(
    cloud: Cloud, groups: Groups, keep: str, rules: Mapping[str, str], centers: Callable[[], NDArray[Any]]
) -> tuple[Cloud | None, NDArray[Any] | None]:
    """The thinned cloud, and the rows of the real points kept, if any. `centers()` is `[M, 3]`.

    The cloud is None where it would be `cloud.take(rows)`, which the caller can make a chunk at a time.
    """
    with np.errstate(all="ignore"):
        picked = pick(cloud, groups, keep) if keep not in ("centroid", "center") else None
        if set(rules.values()) == {"point"}:
            return None, picked
        fields: dict[str, NDArray[Any]] = {}
        normal = [name for name, rule in rules.items() if rule == "unit"]
        if normal:
            means = np.array([groups.average(cloud[name]) for name in normal])
            length = np.sqrt(np.square(means).sum(axis=0))
            # Opposite normals cancel; the first point's is then as good as any.
            for name, mean in zip(normal, means, strict=True):
                unit = np.where(length == 0, groups.first(cloud[name]), mean / length)
                fields[name] = unit.astype(cloud[name].dtype)
        middles = centers() if keep == "center" else None
        for name, rule in rules.items():
            if rule in ("unit", "linked"):
                continue
            values = cloud[name]
            if name in XYZ and values.dtype.kind != "f" and rule in ("mean", "center"):
                values = values.astype(np.float64)
            if rule == "center" and middles is not None:
                fields[name] = middles[:, XYZ.index(name)].astype(values.dtype)
            else:
                fields[name] = values[picked] if rule == "point" else getattr(groups, rule)(values)
        if "linked" in rules.values():
            leader, follower = find(cloud.names, RETURNS)
            real = groups.first_where(cloud[leader] == fields[leader][groups.rows])
            # An averaged return number may be no real point's.
            real = np.where(real < len(cloud), real, groups.first_where())
            fields[follower] = cloud[follower][real]
    return dataclasses.replace(cloud, fields={name: fields[name] for name in cloud.names}), picked
