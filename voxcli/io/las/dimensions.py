"""Which dimension of a LAS file takes each field, and packing points into them."""

from __future__ import annotations

from typing import Any, NamedTuple

import laspy
import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io.colour import Depth, rescale
from voxcli.io.formats import Chunks
from voxcli.io.las.layout import FIRST_WIDE_FORMAT, lay_out, no_data, places
from voxcli.io.writing import first
from voxcli.support.casting import holds
from voxcli.support.meanings import find, in_unit_of, meaning, unit
from voxcli.warning import OutputWarning, VoxcliWarning

_NAME_BYTES = 32
_MOST_IN_OLD_FORMATS = {"classification": 31, "return_number": 7, "number_of_returns": 7}
_STEP_TOLERANCE = 0.01  # in steps: the rounding error allowed for a scan angle stored as float32 degrees


class Target(NamedTuple):
    """How one of a cloud's fields is stored in a LAS dimension."""

    field: str
    dimension: Any
    position: int | None = None
    blank: Any = None  # what is stored for NaN
    white: int | None = None  # full brightness, for a colour that is rescaled to 16 bits
    rounds: bool = False  # true if the dimension is quantized, or an exact copy is stored as well
    stretch: tuple[float, float] | None = None  # the intensities that become 0 and 65535

    def unrounded(self, chunk: Cloud) -> NDArray[Any]:
        values, dimension = chunk.fields[self.field], self.dimension
        if self.white:
            return rescale(values, self.white, np.uint16)
        if self.stretch:
            low, high = self.stretch
            return np.nan_to_num((values.astype(np.float64) - low) / (high - low)).clip(0, 1) * dimension.max
        if dimension.is_standard and unit(self.field) != unit(dimension.name):
            return in_unit_of(dimension.name, self.field, values)
        if dimension.scales is not None:
            return (values - dimension.offsets[self.position or 0]) / dimension.scales[self.position or 0]
        return values

    def stored(self, chunk: Cloud) -> NDArray[Any]:
        values = self.unrounded(chunk)
        if self.rounds and values.dtype.kind == "f" and self.dtype.kind != "f":
            values = np.rint(values)
        return values if self.blank is None else np.where(np.isnan(values), self.blank, values)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dimension.dtype or np.uint8).base

    def fits(self, chunks: Chunks) -> bool:
        """Whether the dimension holds every value. `pack` assigns nothing that has not passed this."""
        bits = self.dimension.dtype is None
        scaled_float = self.dimension.scales is not None and self.dtype.kind == "f"
        return scaled_float or all(
            holds(self.dtype, values) and not (bits and values.max(initial=0) > self.dimension.max)
            for values in map(self.stored, chunks())
        )

    def is_exact(self, chunks: Chunks) -> bool:
        return all(
            np.abs(values - np.rint(values)).max(initial=0) <= _STEP_TOLERANCE
            for values in map(self.unrounded, chunks())
        )


def needs_wide_format(header: Any, chunks: Chunks) -> bool:
    """Whether the points have classes or returns that only LAS 1.4's point formats hold."""
    names = first(chunks).names if header.point_format.id < FIRST_WIDE_FORMAT else ()
    limits = {name: most for usual, most in _MOST_IN_OLD_FORMATS.items() for name in find(names, [usual])}
    return bool(limits) and any(
        (chunk[name] > most).any() for chunk in chunks() for name, most in limits.items()
    )


def choose_targets(
    header: Any, chunks: Chunks, colour: Depth | None, warnings: list[VoxcliWarning]
) -> list[Target]:
    """Assign each field a LAS dimension.

    A field that no dimension holds exactly gets an extra dimension of its own type, added to `header`.
    """
    empty, point_format = first(chunks), header.point_format
    known, blanks = places(point_format), no_data(header)
    whites = {} if colour is None else colour.whites
    targets: dict[str, Target] = {}  # by their names in `known`
    needs_extra, narrow = [], set()
    for name in sorted((name for name in empty.names if name not in XYZ), key=lambda name: name not in known):
        usual = (
            name if name in known else "scan_angle" if meaning(name) == "scan_angle_rank" else meaning(name)
        )
        dimension = point_format.dimension_by_name(known[usual][0]) if usual in known else None
        if dimension is None or usual in (*XYZ, *targets) or not (dimension.is_standard or name == usual):
            needs_extra.append(name)
            continue
        converted = dimension.is_standard and unit(name).step != unit(usual).step
        rounds = converted or dimension.scales is not None or usual in blanks
        target = Target(name, dimension, known[usual][1], blanks.get(usual), whites.get(name), rounds)
        if usual == "intensity":
            target = _for_intensity(target, chunks)
        if target.white or target.fits(chunks):
            targets[usual] = target
            is_exact = not converted or (meaning(name) == usual and target.is_exact(chunks))
            if not is_exact or (usual == "intensity" and target.rounds):
                needs_extra.append(name)
            continue
        needs_extra.append(name)
        if not dimension.is_standard:
            narrow.add(dimension.name)
        elif usual == "classification":
            raise DataError(
                f"LAS holds only whole classes from 0 to 255, and {name} has others; change them, or give "
                "the field another name"
            )
    # A dimension of several values is replaced as a whole.
    needs_extra += [target.field for target in targets.values() if target.dimension.name in narrow]
    kept = [target for target in targets.values() if target.dimension.name not in narrow]
    taken = {name for name, (own, _) in known.items() if own not in narrow}
    added = _extra_names(needs_extra, taken, {*point_format.dtype().names} - narrow, warnings)
    if added:
        types = {name: np.dtype("f4") if empty[name].dtype == "f2" else empty[name].dtype for name in added}
        lay_out(header, point_format.id, narrow, [laspy.ExtraBytesParams(added[n], types[n]) for n in added])
    return [*kept, *(Target(name, header.point_format.dimension_by_name(own)) for name, own in added.items())]


def _for_intensity(target: Target, chunks: Chunks) -> Target:
    """Viewers show only the standard intensity, so other values are rounded or stretched to fit it."""
    dtype = first(chunks)[target.field].dtype
    if dtype in (np.uint8, np.uint16):
        return target
    low, high, up_to_one, above_one = 0.0, 0.0, 0, 0
    for values in (chunk[target.field] for chunk in chunks()):
        finite = values[np.isfinite(values)]
        low, high = min(low, float(finite.min(initial=0))), max(high, float(finite.max(initial=0)))
        up_to_one += int(np.count_nonzero((finite > 0) & (finite <= 1)))
        above_one += int(np.count_nonzero(finite > 1))
    # On Waymo's scale from 0 to 1, a retroreflector is far brighter.
    if dtype.kind == "f" and low == 0 and up_to_one > above_one:
        return target._replace(rounds=True, stretch=(0, 1))
    if target.fits(chunks):
        return target
    full = target.dimension.max
    return target._replace(rounds=True, stretch=(0, full) if low == 0 and high <= full else (low, high))


def _extra_names(
    fields: list[str], taken: set[str], stored: set[str], warnings: list[VoxcliWarning]
) -> dict[str, str]:
    """A valid, unique extra dimension name for each of `fields`.

    `taken` holds the other dimensions' field names, and `stored` their names within a record.
    """
    names: dict[str, str] = {}
    for name in fields:
        shadowed = name in taken or meaning(name) in taken
        own = (f"original_{name}" if shadowed else name or "field").replace("\0", "_")
        own = stem = own.encode("ascii", "replace").decode()[:_NAME_BYTES]
        number = 1
        while own in taken or own in stored or own in names.values() or (own != name and own in fields):
            number += 1
            own = f"{stem[: _NAME_BYTES - 5]}_{number}"
        if own != name:
            cause = f"LAS cannot hold the field {name} as it is, so it is kept as the extra dimension {own}"
            warnings.append(OutputWarning("extra-dimension", cause))
        names[name] = own
    return names


def pack(chunk: Cloud, header: Any, targets: list[Target]) -> NDArray[Any]:
    points = laspy.PackedPointRecord.zeros(len(chunk), header.point_format)
    if not len(chunk):
        return points.array
    for axis, scale, offset in zip(XYZ, header.scales, header.offsets, strict=True):
        points.array[axis.upper()] = np.rint((chunk[axis].astype(np.float64) - offset) / scale)
    if chunk.header is None:
        points["return_number"] = points["number_of_returns"] = np.ones(len(chunk), np.uint8)
    for target in targets:
        name, values = target.dimension.name, target.stored(chunk).astype(target.dtype, copy=False)
        if target.dimension.is_standard:
            points[name] = values
        else:
            column = points.array[name]
            (column if target.position is None else column[:, target.position])[:] = values
    return points.array
