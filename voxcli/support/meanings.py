"""What a field means: its names in other tools, its unit, its group, and the flag that marks it invalid."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

COLOUR = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")
RETURNS = ("return_number", "number_of_returns")
BEAM = ("x_t", "y_t", "z_t")  # a LAS waveform's direction, in distance per picosecond
WAVEFORM = ("wavepacket_index", "wavepacket_offset", "wavepacket_size", "return_point_wave_location", *BEAM)
PACKED_COLOURS = ("rgb", "rgba")  # the channels' bytes in one number, as PCL and ROS store them

_DISPLACEMENTS = (BEAM, ("vx", "vy", "vz"), ("flowx", "flowy", "flowz"))
_TANGENTS = tuple(tuple(stem + axis for axis in "xyz") for stem in ("principalcurvature", "tangent"))
_VECTORS = (NORMAL, *_DISPLACEMENTS, ("gradientx", "gradienty", "gradientz"), *_TANGENTS)
# In the order w, x, y, z. The first is that of Gaussian splats.
_QUATERNIONS = (("rot0", "rot1", "rot2", "rot3"), ("qw", "qx", "qy", "qz"))
_FIELDS_BY_INVALID_FLAG = {
    "iscolorinvalid": COLOUR,
    "isintensityinvalid": ("intensity",),
    "istimestampinvalid": ("timestamp",),
}

# A meaning is spelled as LAS spells it, where LAS has it.
_SPELLINGS = {
    "red": "r diffusered colorred",
    "green": "g diffusegreen colorgreen",
    "blue": "b diffuseblue colorblue",
    "alpha": "diffusealpha",
    "nir": "infrared nearinfrared",
    **{f"n{a}": f"normal{a} normals{a} nornormal{a} normal{n} normals{n}" for n, a in enumerate("xyz")},
    **{f"v{axis}": f"vel{axis} velocity{axis}" for axis in "xyz"},
    **{f"q{axis}": f"quat{axis} quaternion{axis} orientation{axis}" for axis in "wxyz"},
    "intensity": "i",
    "gps_time": "",
    "return_number": "returnindex returnnum",
    "number_of_returns": "returncount numreturns",
    "scan_direction_flag": "scandirection",
    "edge_of_flight_line": "edgeofflightlineflag flightlineedge",
    "classification": "",
    "scan_angle_rank": "",
    "scan_angle": "",
    "user_data": "",
    "point_source_id": "",
    "synthetic": "syntheticflag",
    "key_point": "keypointflag",
    "withheld": "withheldflag",
    "overlap": "overlapflag",
    "scanner_channel": "scanchannel",
    **dict.fromkeys(WAVEFORM, ""),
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
        *("t", "time", "gps_time", "timestamp", "offsettime", "timeoffset", "offsetns"),
        *("temperature", "confidence"),
    }
)
_BEAM_NUMBERS = ("ring", "channel", "laser", "beam", "line")
_CATEGORICAL = frozenset(
    {
        *("classification", "return_number", "number_of_returns", "scan_direction_flag"),
        *("edge_of_flight_line", "user_data", "point_source_id", "key_point", "scanner_channel"),
        *("synthetic", "withheld", "overlap", "tag", "objtag", "cls", "gt", "cluster", *_BEAM_NUMBERS),
    }
)
_CATEGORY_WORDS = frozenset({"id", "idx", "index", "label", "labels", "class", "category", "flag", "flags"})
_CLASSES = re.compile(
    r"(gt|pred)?(label|class|sem|semantic|inst|instance|object|segment)(id|seg|gt|pred)?s?\d*"
)


class Unit(NamedTuple):
    """A stored value stands for `value * step + offset`, in the unit that all its spellings share."""

    step: float = 1
    offset: int = 0


@functools.lru_cache(maxsize=1 << 14)
def meaning(name: str) -> str:
    """A field's canonical name: `GpsTime`, `las:gpsTime` and `scalar_Gps_Time` all give `gps_time`."""
    bare = _bare(name)
    return _MEANINGS.get(bare, bare)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().removeprefix("scalar_").removeprefix("las:"))


def unit(name: str) -> Unit:
    """The unit that a field's name implies.

    Scan angles are in degrees, except LAS 1.4's `scan_angle`. E57 counts returns from 0, and LAS from 1.
    """
    if name == "scan_angle":
        return Unit(step=0.006)
    return Unit(offset=1) if _bare(name) == "returnindex" else Unit()


def in_unit_of(name: str, own: str, values: Any) -> Any:
    """Convert `values` of the field `own` to the unit of the equivalent field `name`, as float64."""
    source, target = unit(own), unit(name)
    return (values.astype(float) * source.step + source.offset - target.offset) / target.step


def find(names: Iterable[str], meanings: Iterable[str]) -> tuple[str, ...]:
    """The names that have these meanings, or none unless all are there."""
    return _find(tuple(names), tuple(meanings))


@functools.lru_cache(maxsize=256)  # every chunk of a cloud asks the same questions
def _find(names: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    own: dict[str, str] = {}
    for name in names:
        if name in wanted or meaning(name) not in own:
            own[meaning(name)] = name
    return tuple(own[one] for one in wanted) if all(one in own for one in wanted) else ()


def _found(names: Iterable[str], groups: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    names = tuple(names)
    return [own for group in groups if (own := _find(names, group))]


def directions(names: Iterable[str]) -> list[tuple[str, ...]]:
    """The x, y, z field names of each vector, such as a normal, that is rotated but never translated."""
    return _found(names, _VECTORS)


def is_displacement(vector: Iterable[str]) -> bool:
    """Whether it is a difference of positions, such as a velocity, and so grows with the cloud."""
    return bool(_found(vector, _DISPLACEMENTS))


def is_tangent(vector: Iterable[str]) -> bool:
    """Whether it is a direction along a surface, not across it."""
    return bool(_found(vector, _TANGENTS))


def rotations(names: Iterable[str]) -> list[tuple[str, ...]]:
    """The w, x, y, z names of each quaternion."""
    return _found(names, _QUATERNIONS)


def colour_with_alpha(names: Iterable[str]) -> tuple[str, ...]:
    """The names of red, green, blue and, if it is there, alpha."""
    names = tuple(names)
    return find(names, (*COLOUR, "alpha")) or find(names, COLOUR)


def groups(names: Iterable[str]) -> list[tuple[str, ...]]:
    """The groups of fields that form one value, such as a colour, and must not be mixed between points."""
    names = tuple(names)
    return [group for group in (colour_with_alpha(names), *directions(names), *rotations(names)) if group]


def invalid_flags(names: Iterable[str]) -> Mapping[str, tuple[str, ...]]:
    """Each flag, with the fields that hold no measurement where it is not 0."""
    return _invalid_flags(tuple(names))


@functools.lru_cache(maxsize=64)
def _invalid_flags(names: tuple[str, ...]) -> Mapping[str, tuple[str, ...]]:
    return {
        own[0]: own[1:]
        for own in _found(names, [(flag, *rest) for flag, rest in _FIELDS_BY_INVALID_FLAG.items()])
    }


def is_measured(name: str) -> bool:
    """Whether an average of the field makes sense even where it is stored as integers."""
    return meaning(name) in _MEASURED


def is_averaged(name: str, kind: str) -> bool:
    """Whether a mean stands for several values of a field whose NumPy type is of this kind."""
    if kind != "f":
        return is_measured(name)
    return is_measured(name) or not (is_categorical(name) or meaning(name) in (*WAVEFORM, *PACKED_COLOURS))


def is_quantity(name: str) -> bool:
    """Whether the field is known to be no id, so that its last digits matter least."""
    return not is_categorical(name) and (
        is_measured(name) or bool(re.search(r"time|stamp|^ts?(ns)?$", _bare(name)))
    )


def is_class(name: str) -> bool:
    """Whether the field is a class, an id or a flag. A beam's number is none, as it goes with its angle."""
    return meaning(name) in _FIELDS_BY_INVALID_FLAG or (
        is_categorical(name) and meaning(name) not in _BEAM_NUMBERS
    )


def is_categorical(name: str) -> bool:
    """Whether an average of the field makes no sense even where it is stored as floats."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    last = words[-1].lower() if words else ""
    return meaning(name) in _CATEGORICAL or last in _CATEGORY_WORDS or bool(_CLASSES.fullmatch(meaning(name)))
