"""Which dimension of a LAS file takes each field, and packing points into them."""

from __future__ import annotations

from typing import Any, NamedTuple

import laspy
import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.io.colour import Depth, rescale
from voxcli.io.formats import Chunks
from voxcli.io.las.layout import lay_out, no_data, places
from voxcli.io.writing import first
from voxcli.support.casting import holds
from voxcli.support.meanings import in_unit_of, meaning, unit

_NAME_BYTES = 32
_STEP_TOLERANCE = 0.01  # in steps: the rounding error allowed for a scan angle stored as float32 degrees


class Target(NamedTuple):
    """How one of a cloud's fields is stored in a LAS dimension."""

    field: str
    dimension: Any
    position: int | None = None
    blank: Any = None  # what is stored for NaN
    white: int | None = None  # full brightness, for a colour that is rescaled to 16 bits
    rounds: bool = False  # true if the dimension is quantized, or an exact copy is stored as well
    zeroes_others: bool = False  # values that the dimension cannot hold become 0

    def unrounded(self, chunk: Cloud) -> NDArray[Any]:
        values, dimension = chunk.fields[self.field], self.dimension
        if self.white:
            return rescale(values, self.white, np.uint16)
        if dimension.is_standard and unit(self.field) != unit(dimension.name):
            return in_unit_of(dimension.name, self.field, values)
        if dimension.scales is not None:
            return (values - dimension.offsets[self.position or 0]) / dimension.scales[self.position or 0]
        return values

    def stored(self, chunk: Cloud) -> NDArray[Any]:
        values = self.unrounded(chunk)
        if self.zeroes_others:
            return np.where(np.isin(values, np.arange(self.dimension.max + 1)), values, 0)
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


def choose_targets(header: Any, chunks: Chunks, colour: Depth | None, warnings: list[str]) -> list[Target]:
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
        if target.white or target.fits(chunks):
            targets[usual] = target
            if converted and not (meaning(name) == usual and target.is_exact(chunks)):
                needs_extra.append(name)
            continue
        needs_extra.append(name)
        if not dimension.is_standard:
            narrow.add(dimension.name)
        elif usual == "intensity" and _is_integer_intensity(target._replace(rounds=True), chunks):
            targets[usual] = target._replace(rounds=True)  # viewers show only the standard intensity
        elif usual == "classification":
            targets[usual] = target._replace(zeroes_others=True)
            warnings.append(
                f"LAS point format {point_format.id} holds the classes 0 to {dimension.max}, so points with "
                f"another {name} get the class 0"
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


def _is_integer_intensity(target: Target, chunks: Chunks) -> bool:
    """Whether the field fits LAS's integer intensity once rounded, and is not on a scale from 0 to 1."""
    return target.fits(chunks) and any(chunk[target.field].max(initial=0) > 1 for chunk in chunks())


def _extra_names(fields: list[str], taken: set[str], stored: set[str], warnings: list[str]) -> dict[str, str]:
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
            warnings.append(
                f"LAS cannot hold the field {name} as it is; it is kept as the extra dimension {own}"
            )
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
