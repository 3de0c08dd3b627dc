"""The voxelization rules as plain loops, one point at a time. It shares no code with voxcli."""

import collections
import math
from types import SimpleNamespace

import numpy as np


def cells(points, size, box=None, origin=(0, 0, 0), dtype=np.float32):
    """Each point's (x, y, z) cell, or None."""
    anchor = origin if box is None else box[:3]
    with np.errstate(all="ignore"):
        steps = [[(dtype(p[a]) - dtype(anchor[a])) / dtype(size[a]) for a in range(3)] for p in points]
    floors = [tuple(map(math.floor, step)) if all(map(math.isfinite, step)) else None for step in steps]
    if box is None:
        lowest = [min((cell[a] for cell in floors if cell), default=0) for a in range(3)]
        return [cell and tuple(cell[a] - lowest[a] for a in range(3)) for cell in floors]
    shape = [math.floor(float((dtype(box[a + 3]) - dtype(box[a])) / dtype(size[a])) + 0.5) for a in range(3)]
    return [cell if cell and all(0 <= cell[a] < shape[a] for a in range(3)) else None for cell in floors]


def fold(values, reduce, dtype):
    if reduce in ("first", "last"):
        result = values[0 if reduce == "first" else -1]
    elif reduce in ("max", "min"):
        result = np.nan if any(map(math.isnan, values)) else (max if reduce == "max" else min)(values)
    else:
        result = dtype(reduce == "prod")
        with np.errstate(all="ignore"):
            for value in values:
                result = result * value if reduce == "prod" else result + value
            result = result / dtype(len(values)) if reduce == "mean" else result
    return np.nan if math.isnan(result) else result


def voxelize(
    points, size, box=None, origin=(0, 0, 0), reduce="sum", max_points=None, max_voxels=None, dtype=np.float32
):
    points = np.asarray(points, dtype)
    members = {}
    dropped = dict.fromkeys(("non_finite", "out_of_range", "max_points", "max_voxels", "where"), 0)
    for number, cell in enumerate(cells(points, size, box, origin, dtype)):
        if cell is None:
            dropped["out_of_range" if all(map(math.isfinite, points[number, :3])) else "non_finite"] += 1
        elif cell[::-1] not in members and len(members) == max_voxels:
            dropped["max_voxels"] += 1
        elif len(members.setdefault(cell[::-1], [])) == max_points:
            dropped["max_points"] += 1
        else:
            members[cell[::-1]].append(number)

    keys = list(members) if max_points or max_voxels else sorted(members)
    channels = points.shape[1]
    features = np.zeros((len(keys), channels), dtype)
    padded = np.zeros((len(keys), max_points, channels), dtype) if max_points else None
    point_to_voxel = np.full(len(points), -1, np.int32)
    for row, key in enumerate(keys):
        own = points[members[key]]
        features[row] = [fold(list(column), reduce, dtype) for column in own.T]
        point_to_voxel[members[key]] = row
        if max_points:
            padded[row, : len(own)] = own
    return SimpleNamespace(
        coords=np.array(keys, np.int32).reshape(-1, 3),
        features=features,
        counts=np.array([len(members[key]) for key in keys], np.int32),
        point_to_voxel=point_to_voxel,
        voxels=padded,
        dropped=dropped,
    )


def mode(values):
    """The smallest of the most frequent. All NaNs are one value, and the largest."""
    tally = collections.Counter(None if value != value else value for value in values)
    winner = min(tally, key=lambda one: (-tally[one], one is None, 0 if one is None else one))
    return math.nan if winner is None else winner


def statistic(values, word):
    """As `--stats` gives it."""
    values = [np.float64(value) + 0.0 for value in values]
    with np.errstate(all="ignore"):
        if word in ("mode", "vote"):
            result = mode(values)
        elif word == "std":
            offsets = [value - values[0] for value in values]
            deviations = [offset - fold(offsets, "mean", np.float64) for offset in offsets]
            result = np.sqrt(fold([one * one for one in deviations], "mean", np.float64))
        elif word == "median" or word[1:2].isdigit():
            result = _between_ranks(values, word)
        else:
            result = fold(values, word, np.float64)
    return np.float64(np.nan if result != result else result + 0.0)


def _between_ranks(values, word):
    if any(map(math.isnan, values)):
        return np.nan
    place = (len(values) - 1) * (0.5 if word == "median" else float(word[1:]) / 100)
    low, high, part = sorted(values)[math.floor(place)], sorted(values)[math.ceil(place)], place % 1
    if low == high or word == "median":
        return low if low == high else (low + high) / 2
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


def rule(stored, word):
    """As `--rule` gives it for an array, mostly in that one's type."""
    own, values, is_float = stored.dtype.type, stored.tolist(), stored.dtype.kind == "f"
    if word in ("first", "last"):
        return stored[0 if word == "first" else -1]
    if word in ("mode", "vote"):
        return own(mode(values) + 0)
    if word[0] == "p" and word != "prod" and stored.itemsize < 8:
        return own(statistic(values, word) if is_float else round(statistic(values, word)))
    if word not in ("min", "max", "mean", "median"):
        return statistic(values, word)
    if any(value != value for value in values):
        return own(np.nan)
    if word in ("min", "max"):
        return own(fold(values, word, own))
    if word == "median":
        low, high = sorted(values)[(len(values) - 1) // 2], sorted(values)[len(values) // 2]
        return own(low / 2 + high / 2 if is_float and low != high else low)
    base = min(values) if stored.itemsize == 8 and math.isfinite(min(values)) else 0
    mean = float(fold([float(value - base) for value in values], "mean", np.float64))
    return own(base + (mean if is_float else round(mean)))
