"""LAS tiles under one header, whatever their point formats, scales and extra dimensions."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import laspy
import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.io.las.layout import (
    FIRST_WIDE_FORMAT,
    extra_encodings,
    lay_out,
    places,
    restate_keys,
)
from voxcli.io.las.reader import LasFields
from voxcli.warning import DataWarning


def share_header(clouds: Sequence[Cloud]) -> list[Cloud]:
    """Give all tiles one shared header. Tiles whose encoding already matches it keep their packed records."""
    header = _shared_header(clouds)
    encodings = list(extra_encodings(header).items())
    shared = []
    for cloud in clouds:
        own, fields, notices = cloud.header, cloud.fields, cloud.notices
        same = (own.scales == header.scales).all() and (own.offsets == header.offsets).all()
        alike = (
            own.point_format.id == header.point_format.id and list(extra_encodings(own).items()) == encodings
        )
        if same and alike and isinstance(fields, LasFields):
            fields = fields.under(header)
        else:
            fields = dict(fields)
            steps = np.array([own.offsets - header.offsets, own.scales]) / header.scales
            if np.abs(steps - np.rint(steps)).max() > 1e-3:
                cause = (
                    "its scales and offsets differ from another input's, so as LAS its points move by up to "
                    f"{header.scales.max() / 2:g}"
                )
                notices += (DataWarning("las-steps", cause, source=cloud.source),)
        shared.append(dataclasses.replace(cloud, fields=fields, header=header, notices=notices))
    return shared


def _shared_header(clouds: Sequence[Cloud]) -> Any:
    """A header with the finest scales, and the smallest point format that holds the tiles' common fields."""
    headers = [cloud.header for cloud in clouds]
    finest = min(headers, key=lambda header: float(np.prod(header.scales)))
    wide = any(header.point_format.id >= FIRST_WIDE_FORMAT for header in headers)

    def suitability(cloud: Cloud) -> tuple[bool, ...]:
        return (
            cloud.crs is not None,
            cloud.header.point_format.id >= FIRST_WIDE_FORMAT,
            cloud.header is finest,
        )

    header = copy.deepcopy(max(clouds, key=suitability).header)
    header.scales, header.offsets = finest.scales.copy(), finest.offsets.copy()
    common = set.intersection(*(set(one.point_format.standard_dimension_names) for one in headers))
    formats = range(FIRST_WIDE_FORMAT, 11) if wide else range(FIRST_WIDE_FORMAT)
    format_id = next(
        one
        for one in formats
        if common - {"scan_angle_rank", *map(str.upper, XYZ)} <= set(places(laspy.PointFormat(one)))
    )
    # The writer gives a dimension that the tiles store differently a type that holds them all.
    encodings = [extra_encodings(one) for one in headers]
    differing = [
        name for name, own in extra_encodings(header).items() if any(e.get(name) != own for e in encodings)
    ]
    widened = wide and header.point_format.id < FIRST_WIDE_FORMAT
    if differing or format_id != header.point_format.id:
        lay_out(header, format_id, differing)
    if widened:
        restate_keys(header)
    # A tile with no points has no say in what their times mean.
    clock = max(headers, key=lambda one: one.point_count).global_encoding.gps_time_type
    if header.global_encoding.gps_time_type != clock:  # laspy 2.6 flips the flag if it is cleared twice
        header.global_encoding.gps_time_type = clock
    if len({one.file_source_id for one in headers}) > 1:
        header.file_source_id = 0  # a point with no source of its own would pass for one tile's
    return header
