"""What a field is, whichever way a tool spells its name."""

from __future__ import annotations

import re
from collections.abc import Iterable

COLOUR = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")

# A meaning is spelled as LAS spells it, where LAS has it.
_SPELLINGS = {
    "red": "r diffusered colorred",
    "green": "g diffusegreen colorgreen",
    "blue": "b diffuseblue colorblue",
    "alpha": "diffusealpha",
    "nir": "infrared nearinfrared",
    "nx": "normalx",
    "ny": "normaly",
    "nz": "normalz",
    "intensity": "i",
    "gps_time": "",
    "return_number": "returnindex",
    "number_of_returns": "returncount numreturns",
    "scan_direction_flag": "",
    "edge_of_flight_line": "edgeofflightlineflag",
    "classification": "",
    "scan_angle_rank": "",
    "scan_angle": "",
    "user_data": "",
    "point_source_id": "",
    "key_point": "",
    "scanner_channel": "scanchannel",
}
_MEANINGS = {
    spelling: name
    for name, others in _SPELLINGS.items()
    for spelling in (name.replace("_", ""), *others.split())
}

_MEASURED = frozenset(
    {
        *("x", "y", "z", *COLOUR, *NORMAL, "alpha", "nir", "intensity", "scan_angle", "scan_angle_rank"),
        *("reflectance", "reflectivity", "remission", "amplitude", "signal", "ambient", "noise", "nearir"),
        *("range", "distance", "depth", "height", "elevation", "elongation", "deviation", "curvature"),
        *("t", "time", "gps_time", "timestamp", "offsettime", "timeoffset", "temperature", "confidence"),
    }
)
_CATEGORICAL = frozenset(
    {
        *("classification", "return_number", "number_of_returns", "scan_direction_flag"),
        *("edge_of_flight_line", "user_data", "point_source_id", "key_point", "scanner_channel"),
        *("synthetic", "withheld", "overlap", "ring", "channel", "laser", "beam", "line", "tag", "cluster"),
    }
)
_CATEGORY_WORDS = frozenset({"id", "idx", "index", "label", "labels", "class", "category", "flag", "flags"})
_CLASSES = re.compile(
    r"(gt|pred)?(label|class|sem|semantic|inst|instance|object|segment)(id|seg|gt|pred)?s?\d*"
)


def meaning(name: str) -> str:
    """`GpsTime`, `gps time` and CloudCompare's `scalar_Gps_Time` all mean `gps_time`."""
    bare = re.sub(r"[\W_]", "", name.lower().removeprefix("scalar_"))
    return _MEANINGS.get(bare, bare)


def find(names: Iterable[str], meanings: Iterable[str]) -> tuple[str, ...]:
    """The names that have these meanings, or none unless all are there."""
    wanted = tuple(meanings)
    own: dict[str, str] = {}
    for name in names:
        if name in wanted or meaning(name) not in own:
            own[meaning(name)] = name
    return tuple(own[one] for one in wanted) if all(one in own for one in wanted) else ()


def is_measured(name: str) -> bool:
    """Whether an average of the field makes sense even where it is stored as integers."""
    return meaning(name) in _MEASURED


def is_categorical(name: str) -> bool:
    """Whether an average of the field makes no sense even where it is stored as floats."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    last = words[-1].lower() if words else ""
    return meaning(name) in _CATEGORICAL or last in _CATEGORY_WORDS or bool(_CLASSES.fullmatch(meaning(name)))
