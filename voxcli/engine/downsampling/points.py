"""From a cloud whose points have their voxels to one point per voxel."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.engine.downsampling.rules import RETURNS, Groups
from voxcli.support.meanings import find


def remoteness(
    cloud: Cloud, keep: str, centroid: Callable[[NDArray[Any], str], NDArray[Any]]
) -> NDArray[np.float64]:
    """Lowest for the point to keep. `centroid(values, axis)` is a new array like `values`."""
    if keep != "nearest":
        heights = cloud["z"].astype(np.float64)
        return heights if keep == "lowest" else -heights
    distances = np.zeros(len(cloud))
    for axis in XYZ:
        values = cloud[axis]
        away = centroid(values, axis)
        away -= values
        distances += np.square(away, out=away)
    return distances


def pick(cloud: Cloud, groups: Groups, keep: str) -> NDArray[Any]:
    """The real point that stands for each voxel; the first of equals."""
    if keep == "first":
        return groups.first_where()
    return groups.lowest(remoteness(cloud, keep, lambda values, _: groups.average(values)[groups.rows]))


def unit_normals(means: list[NDArray[Any]], firsts: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Mean normals at length 1, by component. Opposite ones cancel; the first is then as good as any."""
    length = np.sqrt(np.square(means).sum(axis=0))
    return [
        np.where(length == 0, first, mean / length).astype(first.dtype)
        for mean, first in zip(means, firsts, strict=True)
    ]


def averaged(cloud: Cloud, name: str, rule: str) -> NDArray[Any]:
    """A field as its rule takes it: a mean of whole coordinates is no whole number."""
    values = cloud[name]
    whole = name in XYZ and values.dtype.kind != "f"
    return values.astype(np.float64) if whole and rule in ("mean", "center") else values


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
            means, first = [groups.average(cloud[name]) for name in normal], groups.first_where()
            units = unit_normals(means, [cloud[name][first] for name in normal])
            fields.update(zip(normal, units, strict=True))
        middles = centers() if keep == "center" else None
        for name, rule in rules.items():
            if rule in ("unit", "linked"):
                continue
            values = averaged(cloud, name, rule)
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
