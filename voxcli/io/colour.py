"""Colour at the depth that a format expects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.support.meanings import COLOUR, colour_with_alpha, find
from voxcli.warning import OutputWarning, Warnings


def channels(cloud: Cloud) -> tuple[str, ...]:
    """The names of the red, green and blue fields, or none."""
    return find(cloud.names, COLOUR)


def white(chunks: Iterable[Cloud]) -> int:
    """The value of full brightness, 1, 255 or 65535, inferred from the colours.

    The type alone does not tell: many LAS files hold 8-bit values in 16-bit fields.
    """
    brightest, floats = 0.0, False
    for chunk in chunks:
        colours = [chunk.fields[name] for name in channels(chunk)]
        if all(values.itemsize == 1 for values in colours):
            return 255
        for values in colours:
            floats = values.dtype.kind == "f"
            if floats:
                values = values[np.isfinite(values)] if np.isinf(values).any() else values
            brightest = max(brightest, float(np.fmax.reduce(values, initial=0)))
    return 1 if floats and brightest <= 1.001 else 255 if brightest <= 255 else 65535


def rescale(values: NDArray[Any], white: int, dtype: type[np.unsignedinteger[Any]]) -> NDArray[Any]:
    """Rescale one channel, whose full brightness is `white`, to the full range of `dtype`."""
    full = int(np.iinfo(dtype).max)
    if values.dtype == dtype and white == full:
        return values
    if values.dtype == np.int8:  # bytes that a PLY header calls char
        values = values.view(np.uint8)
    scaled = np.nan_to_num(values.astype(np.float64)).clip(0, white)
    # The high byte undoes both ways of widening 8 bits, times 256 and times 257.
    return (scaled // 256 if white > full else np.rint(scaled * (full / white))).astype(dtype)


class Depth(NamedTuple):
    """A conversion of a cloud's colours to a format's bit depth."""

    whites: dict[str, int]  # each channel's full brightness, in the order red, green, blue, alpha
    dtype: type[np.unsignedinteger[Any]]
    warnings: Warnings

    def convert(self, fields: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """`fields` with colour at this depth, under the names red, green, blue and alpha."""
        usual = dict(zip(self.whites, (*COLOUR, "alpha"), strict=False))
        return {
            usual.get(name, name): rescale(values, self.whites[name], self.dtype) if name in usual else values
            for name, values in fields.items()
        }


def depth(
    chunks: Callable[[], Iterable[Cloud]], dtype: type[np.unsignedinteger[Any]], kind: str, alpha: bool
) -> Depth:
    """Plan the colour conversion for the format named `kind`, whose channels have the type `dtype`.

    `alpha` says whether the format has an alpha channel.
    """
    empty = next(iter(chunks())).part(0, 0)
    names = colour_with_alpha(empty.names)[: 3 + alpha]
    if all(empty[name].itemsize == 1 for name in names):
        return Depth(dict.fromkeys(names, 255), dtype, ())
    whites = dict.fromkeys(names, full := white(chunks()))
    if names[3:]:
        opaque = max(float(np.fmax.reduce(chunk[names[3]], initial=0)) for chunk in chunks())
        if empty[names[3]].itemsize == 1:
            whites[names[3]] = 255
        elif opaque > full or (opaque <= 1 < full and empty[names[3]].dtype.kind == "f"):
            del whites[names[3]]  # on a scale of its own, so it stays a field like any other
    bits, is_rounded = np.iinfo(dtype).bits, False
    doubtful = [name for name in whites if empty[name].dtype not in (np.int8, np.uint8, np.uint16)]
    for chunk in chunks() if doubtful else ():
        for name in doubtful:
            values = chunk[name]
            if not (values.min(initial=0) >= 0 and float(values.max(initial=0)) <= 1.001 * whites[name]):
                raise DataError(
                    f"{kind} cannot hold the colours that are NaN or outside 0 to {full}; write .csv or "
                    ".npy, or bring them into that range with --scale or --where"
                )
            if values.dtype.kind == "f" and bits == 8 and not is_rounded:
                steps = values.astype(np.float64) * (255 / whites[name])
                is_rounded = np.abs(steps - np.rint(steps)).max(initial=0) > 0.05
    if bits == 8 and (full > 255 or is_rounded):
        cause = f"{'16-bit' if full > 255 else 'fractional'} colour is reduced to {kind}'s 8 bits"
        return Depth(whites, dtype, (OutputWarning("colour-depth", cause),))
    return Depth(whites, dtype, ())
