"""Decoding only some of a LAZ file's layers. From point format 6 on, each group of fields has its own."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from laspy import DecompressionSelection as Layer

from voxcli.io.las.layout import places
from voxcli.support.meanings import WAVEFORM

_DIMENSIONS = {
    Layer.XY_RETURNS_CHANNEL: ("X", "Y", "return_number", "number_of_returns", "scanner_channel"),
    Layer.Z: ("Z",),
    Layer.CLASSIFICATION: ("classification",),
    Layer.FLAGS: (
        "synthetic",
        "key_point",
        "withheld",
        "overlap",
        "scan_direction_flag",
        "edge_of_flight_line",
    ),
    Layer.INTENSITY: ("intensity",),
    Layer.SCAN_ANGLE: ("scan_angle",),
    Layer.USER_DATA: ("user_data",),
    Layer.POINT_SOURCE_ID: ("point_source_id",),
    Layer.GPS_TIME: ("gps_time",),
    Layer.RGB: ("red", "green", "blue"),
    Layer.NIR: ("nir",),
    Layer.WAVEPACKET: WAVEFORM,
}


class Layers(NamedTuple):
    selection: Layer
    fields: tuple[str, ...]  # that they hold
    dtype: np.dtype[Any]  # of a record, cut off after the last of those


def layers_with(point_format: Any, needed: Collection[str]) -> Layers:
    standard = {name: layer for layer, names in _DIMENSIONS.items() for name in names}
    dimensions = {name: dimension for name, (dimension, _) in places(point_format).items()}
    extra = set(point_format.extra_dimension_names)
    layers = {
        name: Layer.ALL_EXTRA_BYTES if own in extra else standard[own] for name, own in dimensions.items()
    }
    selection = Layer.base()
    for name in needed:
        selection |= layers[name]
    fields = tuple(name for name, layer in layers.items() if layer in selection)
    whole, kept = point_format.dtype(), {dimensions[name] for name in fields}
    # The fields of a few bits have no place of their own, and come before the classification.
    last = max(place for place, name in enumerate(whole.names) if name in kept or name == "classification")
    return Layers(selection, fields, np.dtype(whole.descr[: last + 1]))
