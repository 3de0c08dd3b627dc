"""The options that only views take. Nothing here loads NumPy, so that `--help` is quick."""

from __future__ import annotations

from voxcli.options.table import OPTIONS, VOXELIZE, taken_by
from voxcli.options.values import FLAG, PATH, TEXT, Kind, choice, numbers, require

CLASSES = choice("semantickitti", "semantickitti-mapped", "nuscenes", "nuscenes-mapped", "none")
PART = choice("occupied", "free", "unknown", "path")
UP = choice("y", "z")
ORDER = OPTIONS["order"].kind

_NUMBER = Kind(lambda value: require(len(found := numbers(value)) == 1, found, "give one number")[0])
_PARTS = Kind(lambda parts: tuple(map(PART.check, [parts] if isinstance(parts, str) else parts)))

OF_DENSE_GRIDS = {"order": ORDER, "empty": _NUMBER, "threshold": _NUMBER}
OF_VIEWS = {
    **dict.fromkeys(("terminal", "window", "join", "overwrite"), FLAG),
    "color": TEXT,
    "classes": CLASSES,
    "slice": _NUMBER,
    "hide": _PARTS,
    "up": UP,
    "boxes": PATH,
    **OF_DENSE_GRIDS,
}

# A view takes the other options of `voxelize`.
UNSEEN = ("order", "point_map", "no_voxels", "packed", "padded", "dense", "fill", "memory_limit")
OF_CLOUDS = frozenset(name for name in taken_by(VOXELIZE) if OPTIONS[name].is_public and name not in UNSEEN)
