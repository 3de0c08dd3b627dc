"""What OctoMap's tree and Nav2's map hold. `operations/occupancy/` describes their formats."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, OCCUPIED
from voxcli.errors import DataError
from voxcli.operations.occupancy.octomap import DEPTH, INNER
from voxcli.options.text_files import read_text
from voxcli.support.machine import require_memory
from voxcli.tools.info.ranges import extent_facts

_CORNERS = np.arange(8)[:, None] >> np.arange(3) & 1  # of a node's children
_BYTES_A_NODE = 100
_MORE_MEMORY = "open it on a machine with more memory"


def octomap_facts(path: str) -> dict[str, Any]:
    require_memory(os.path.getsize(path) // 2 * _BYTES_A_NODE, f"{path}: its tree", _MORE_MEMORY)
    header, _, tree = Path(path).read_bytes().partition(b"\ndata\n")
    resolution = re.search(rb"^res +(\d+\.?\d*(e[-+]?\d{1,2})?)\s*$", header, re.MULTILINE)
    words = np.frombuffer(tree, "<u2", len(tree) // 2)
    kinds = (words[:, None] >> np.arange(0, 16, 2, dtype=np.uint16) & 3).astype(np.uint8)
    if not header.startswith(b"# Octomap OcTree binary") or not resolution or not _is_whole(kinds):
        raise DataError(f"{path}: is damaged or no binary tree of OctoMap; make or copy it again")
    size, totals, corners = float(resolution[1]), {OCCUPIED: 0, FREE: 0}, []
    for edge, cells, own in _levels(kinds, path):
        for state in totals:
            totals[state] += int(np.count_nonzero(own == state)) * edge**3
        if len(leaves := cells[own != INNER]):
            corners += [leaves.min(axis=0), leaves.max(axis=0) + edge]
    box = [np.min(corners, axis=0) * size, np.max(corners, axis=0) * size] if corners else None
    return {
        "format": "octomap",
        "voxel_size": size,
        "occupied": totals[OCCUPIED],
        "free": totals[FREE],
        **extent_facts(box),
    }


def _pending(kinds: NDArray[np.uint8]) -> NDArray[np.int64]:
    """How many inner nodes are announced and still to come, before each node and after the last."""
    return np.concatenate([[1], (kinds == INNER).sum(axis=1) - 1]).cumsum()


def _is_whole(kinds: NDArray[np.uint8]) -> bool:
    pending = _pending(kinds)
    return not len(kinds) or bool(pending[-1] == 0 and pending[:-1].min() > 0)


def _levels(kinds: NDArray[np.uint8], path: str) -> Iterator[tuple[int, NDArray[Any], NDArray[np.uint8]]]:
    """From the root down: the edge of the known nodes in voxels, their lowest cells, and their kinds."""
    count, pending = len(kinds), _pending(kinds)
    # Each inner child of a node is the first node after it with one fewer pending than the child before had.
    by_pending = np.sort(pending[:-1] * count + np.arange(count))
    nodes, cells = np.arange(min(count, 1)), np.full((1, 3), -(1 << (DEPTH - 1)))
    for level in reversed(range(DEPTH)):
        own = kinds[nodes]
        parents, children = np.nonzero(own)
        cells = cells[parents] + (_CORNERS[children] << level)
        yield 1 << level, cells, own[parents, children]
        is_inner = own[parents, children] == INNER
        earlier = (own == INNER).cumsum(axis=1, dtype=np.int8)[parents, children][is_inner] - 1
        firsts, cells = nodes[parents[is_inner]] + 1, cells[is_inner]
        nodes = by_pending[by_pending.searchsorted((pending[firsts] - earlier) * count + firsts)] % max(
            count, 1
        )
    if len(nodes):
        raise DataError(f"{path}: is deeper than OctoMap's {DEPTH} levels; make or copy it again")


def nav2_facts(path: str) -> dict[str, Any]:
    """`path` is that of the YAML file, or of the image beside it."""
    import yaml

    from voxcli.support.bounded_yaml import load_yaml

    if path.lower().endswith(".pgm"):
        beside = [os.path.splitext(path)[0] + suffix for suffix in (".yaml", ".yml")]
        path = next(filter(os.path.exists, beside), beside[0])
    text = read_text(path, "the YAML file of a map for Nav2")
    try:
        stated = load_yaml(text)
        image = os.path.join(os.path.dirname(path), stated["image"])
        size, x, y, occupied, free = numbers = tuple(
            map(
                float,
                (
                    stated["resolution"],
                    *stated["origin"][:2],
                    stated["occupied_thresh"],
                    stated["free_thresh"],
                ),
            )
        )
        if not all(map(math.isfinite, numbers)):
            raise ValueError(numbers)
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise DataError(f"{path}: is not a map for Nav2; give a cloud, or a file that voxcli wrote") from None
    (width, height), counts = _shades(image)
    chances = np.arange(256) / 255 if stated.get("negate") else 1 - np.arange(256) / 255
    totals = {"occupied": int(counts[chances > occupied].sum()), "free": int(counts[chances < free].sum())}
    return {
        "format": "nav2",
        "pixels": [width, height],
        "pixel_size": [size, size],
        **totals,
        "unknown": width * height - sum(totals.values()),
        **extent_facts([(x, y), (x + width * size, y + height * size)]),
    }


def _shades(path: str) -> tuple[tuple[int, int], NDArray[Any]]:
    """The image's size, and how many of its pixels have each shade of grey."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # a map may be larger, and the memory is checked here
    try:
        with Image.open(path) as image:
            require_memory(5 * math.prod(image.size), f"{path}: the image", _MORE_MEMORY)
            return image.size, np.array(image.convert("L").histogram())
    except DataError:
        raise
    except (OSError, ValueError) as error:
        raise DataError(
            f"{path}: cannot be read as the map's image ({error}); make or copy it again"
        ) from None
