"""Which fields become features, and the type that holds them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.grid import Lattice
from voxcli.options.reductions import parse_statistics
from voxcli.request import Request
from voxcli.support.arrays import dtype_of, on_host
from voxcli.support.casting import Float32Loss, holds
from voxcli.support.meanings import is_categorical, is_class
from voxcli.warning import DataWarning

_ONE_OF_THE_VALUES = ("min", "max", "first", "last", "mode")


def fields_of(cloud: Cloud, request: Request) -> tuple[str, ...]:
    """Those that the features are made from. A class is summed or averaged only if it is asked for."""
    fields = cloud.feature_names(request.used_fields)
    is_chosen = request.used_fields is not None or request.hard or request.reduce in _ONE_OF_THE_VALUES
    return fields if is_chosen else _without_classes(fields)


@functools.lru_cache(maxsize=64)
def _without_classes(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in fields if not is_class(name))


class FeatureType:
    """Finds out, from one chunk or many, whether the fields lose anything in the working precision."""

    def __init__(self, schema: Cloud, request: Request) -> None:
        self.fields, self._request, self._source = fields_of(schema, request), request, schema.source
        self._losses: dict[str, Float32Loss] = {}
        self._too_long: dict[str, None] = {}  # the integer fields that even float64 rounds
        if not self.fields or (isinstance(schema.fields, Columns) and not schema.precise):
            return
        spared = parse_statistics(request.stats).only_spread() if request.stats else ()
        empty = schema.part(0, 0)
        for place, name in enumerate(self.fields):
            if name not in XYZ and place not in spared and not np.can_cast(dtype_of(empty[name]), np.float32):
                self._losses[name] = Float32Loss(name)

    def add(self, cloud: Cloud) -> None:
        for name, loss in self._losses.items():
            loss.add(values := on_host(cloud[name]))
            if values.dtype.kind != "f" and loss.noticeable and not holds(np.float64, values):
                if is_categorical(name):
                    raise DataError(
                        f"{self._source}: float64 cannot hold the ids in the field {name}; give it as "
                        "--labels, or leave it out with --features"
                    )
                self._too_long[name] = None

    def dtype(self, lattice: Lattice) -> str:
        """Of the features. It is wider than the cells' own if a field, or a mean position, needs that."""
        if lattice.dtype == "float64" or self._request.keeps_bits:
            return lattice.dtype
        is_lost = any(loss.noticeable for loss in self._losses.values())
        return "float64" if is_lost or (self._averages_positions() and is_far_out(lattice)) else "float32"

    def _averages_positions(self) -> bool:
        request = self._request
        return (request.has_statistics or request.reduce == "mean") and not set(XYZ).isdisjoint(self.fields)

    def warnings(self, lattice: Lattice) -> Iterator[DataWarning]:
        for name, loss in self._losses.items():
            if loss.noticeable and self.dtype(lattice) == "float32":
                cause = f"float32 cannot hold the field {name}, which moves by up to {loss.moved:.3g}"
                fix = "give --dtype float64, or leave it out with --features or --stats"
                yield DataWarning("rounded-field", cause, fix)
            elif name in self._too_long:
                yield DataWarning(
                    "long-integers", f"float64 holds only the first 16 digits of the field {name}"
                )


@functools.lru_cache(maxsize=64)
def is_far_out(lattice: Lattice) -> bool:
    """Whether float32's steps are over a hundredth of a voxel throughout the lattice, on some axis."""
    low, high = np.reshape(lattice.box(), (2, 3))
    with np.errstate(all="ignore"):
        return bool((np.spacing(np.abs(np.clip(0, low, high)).astype(np.float32)) * 100 > lattice.size).any())
