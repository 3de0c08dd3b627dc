"""Gaussian splats: their colour and opacity, and PlayCanvas's packed form of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Columns
from voxcli.io.names import Fields
from voxcli.io.source import require_room
from voxcli.support.meanings import COLOUR, find

BLOCK_ROWS = 4096  # which stay in the cache
SPLATS_A_RANGE = 256
PACKED = ("packed_position", "packed_rotation", "packed_scale", "packed_color")
RANGES = tuple(f"{end}_{stem}{axis}" for end in ("min", "max") for stem in ("", "scale_") for axis in XYZ)

_BASE_COLOUR = ("f_dc_0", "f_dc_1", "f_dc_2")
_SCALE, _ROTATION = ("scale_0", "scale_1", "scale_2"), ("rot_0", "rot_1", "rot_2", "rot_3")
_CONSTANT_HARMONIC = 0.5 / math.sqrt(math.pi)


def are_splats(names: Sequence[str]) -> bool:
    return set(_BASE_COLOUR) <= set(names)


def lacking(names: Sequence[str]) -> tuple[str, ...]:
    """The fields that a file of splats gets besides its own. None for any other file."""
    if not are_splats(names) or find(names, COLOUR):
        return ()
    added = (*COLOUR, "alpha") if "opacity" in names else COLOUR
    return tuple(name for name in added if name not in names)


def _colour(fields: Fields, name: str) -> NDArray[Any]:
    """From 0 to 1. A file has the coefficient of a spherical harmonic, and the logit of the opacity."""
    if name == "alpha":
        with np.errstate(over="ignore"):
            return (1 / (1 + np.exp(-fields["opacity"].astype(np.float64)))).astype(np.float32)
    colour = np.multiply(fields[_BASE_COLOUR[COLOUR.index(name)]], _CONSTANT_HARMONIC, dtype=np.float32)
    colour += 0.5
    return colour.clip(0, 1, out=colour)


def with_colour(fields: Fields) -> Fields:
    return with_colour_in_one(iter([fields]), len(fields["x"]))


def with_colour_in_one(blocks: Iterator[Fields], rows: int) -> Fields:
    """Of blocks that have so many rows in all. Float32 stays one table, which the kernels need not copy."""
    first = next(blocks)
    added = lacking(own := tuple(first))
    types = {name: first[name].dtype for name in own} | dict.fromkeys(added, np.dtype(np.float32))
    require_room(rows * sum(dtype.itemsize for dtype in types.values()))
    table = np.empty((rows, len(types)), np.float32) if _is_table(first) else None
    fields: Fields = (
        {name: np.empty(rows, dtype) for name, dtype in types.items()}
        if table is None
        else Columns(table, tuple(types))
    )
    start = 0
    for block in itertools.chain([first], blocks):
        place = slice(start, start := start + len(block["x"]))
        if table is not None and isinstance(block, Columns):
            table[place, : len(own)] = block.array
        else:
            for name in own:
                fields[name][place] = block[name]
        for name in added:
            fields[name][place] = _colour(block, name)
    return fields


def _is_table(fields: Fields) -> bool:
    return isinstance(fields, Columns) and fields.array.dtype == np.float32


def unpacked_names(harmonics: Sequence[str]) -> tuple[str, ...]:
    """In the order of a file that is not packed."""
    return (*XYZ, *_BASE_COLOUR, *harmonics, "opacity", *_SCALE, *_ROTATION, *COLOUR, "alpha")


def unpacked(packed: Fields, harmonics: Fields, ranges: Fields, first: int) -> Fields:
    """Of the splats from the number `first` on. Each run of `SPLATS_A_RANGE` shares a row of the `ranges`."""
    names, rows = unpacked_names(tuple(harmonics)), len(packed[PACKED[0]])
    require_room(4 * rows * len(names))
    fields = Columns(np.empty((rows, len(names)), np.float32), names)
    for start in range(0, rows, BLOCK_ROWS):
        place = slice(start, stop := min(start + BLOCK_ROWS, rows))
        which = np.arange(first + start, first + stop) // SPLATS_A_RANGE
        words = (packed[name][place] for name in PACKED)
        for name, values in _decoded(*words, ranges={name: own[which] for name, own in ranges.items()}):
            fields[name][place] = values
        for name, stored in harmonics.items():
            fields[name][place] = _HARMONICS.take(stored[place].astype(np.uint8))
    return fields


# From -4 to 4. Each byte stands for the middle of its step, but the two ends for themselves.
_HARMONICS = np.array([-4, *((np.arange(1, 255) + 0.5) / 32 - 4), 4], np.float32)


def _fractions(words: NDArray[Any], *bits: int) -> list[NDArray[np.float64]]:
    """The parts of each word from the highest to the lowest, from 0 to 1."""
    shifts = [sum(bits[place + 1 :]) for place in range(len(bits))]
    return [(words >> shift & 2**own - 1) / (2**own - 1) for own, shift in zip(bits, shifts, strict=True)]


def _decoded(*words: NDArray[Any], ranges: Fields) -> Iterator[tuple[str, NDArray[Any]]]:
    position, rotation, scale, colour = words

    def within(stem: str, fraction: NDArray[np.float64]) -> NDArray[np.float64]:
        # The first version has no range for colour.
        if f"min_{stem}" not in ranges or f"max_{stem}" not in ranges:
            return fraction
        return ranges[f"min_{stem}"] * (1 - fraction) + ranges[f"max_{stem}"] * fraction

    for axis, fraction in zip(XYZ, _fractions(position, 11, 10, 11), strict=True):
        yield axis, within(axis, fraction)
    for name, axis, fraction in zip(_SCALE, XYZ, _fractions(scale, 11, 10, 11), strict=True):
        yield name, within(f"scale_{axis}", fraction)
    *channels, alpha = _fractions(colour, 8, 8, 8, 8)
    for name, base, fraction in zip(COLOUR, _BASE_COLOUR, channels, strict=True):
        yield name, (value := within(name[0], fraction)).clip(0, 1)
        yield base, (value - 0.5) / _CONSTANT_HARMONIC
    yield "alpha", alpha
    alpha = alpha.clip(0.25 / 255, 1 - 0.25 / 255)  # the logits of 0 and 1 are infinite
    yield "opacity", np.log(alpha / (1 - alpha))
    # The top two bits say which part of the quaternion is the largest. It is left out, and the length is 1.
    smaller = [(fraction - 0.5) * math.sqrt(2) for fraction in _fractions(rotation, 10, 10, 10)]
    largest, left_out = np.sqrt(np.maximum(1 - sum(part * part for part in smaller), 0)), rotation >> 30
    for place, name in enumerate(_ROTATION):
        other = np.where(place < left_out, smaller[min(place, 2)], smaller[max(place - 1, 0)])
        yield name, np.where(place == left_out, largest, other)
