"""Writing LAS and LAZ: under the input's own header if it had one, else as LAS 1.4."""

from __future__ import annotations

import copy
import datetime
import errno
import math
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import laspy
import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, WktCrs
from voxcli.errors import DataError
from voxcli.io import crs
from voxcli.io.colour import channels, depth
from voxcli.io.formats import Chunks
from voxcli.io.las.dimensions import choose_targets, needs_wide_format, pack
from voxcli.io.las.layout import drop_system, state_system, widen
from voxcli.io.las.reader import LasFields
from voxcli.io.writing import first
from voxcli.support.machine import is_forked
from voxcli.support.meanings import WAVEFORM, find
from voxcli.warning import OutputWarning, VoxcliWarning, Warnings

_MIN_AND_MAX = 0b110
_MAX_STORED_COORDINATE = 2**31 - 2
_COARSEST_STEP = 1e-3  # that coordinates are rounded to, unless the input's own is coarser
_WEEK = 604_800  # seconds
_WAVEFORMS = ("LASF_Spec", 65535)
_WIDE_WAVEFORM_FORMATS = (9, 10)
_EVLR_BYTES = 60
_NO_DATE = datetime.date(1970, 1, 1)  # today's would make the bytes differ from run to run


class _Records(laspy.PackedPointRecord):
    def memoryview(self) -> Any:
        """The records as raw bytes, since a Python buffer cannot describe a field whose name has a colon."""
        return self.array.view(np.uint8).data


def write_compressed(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    import lazrs

    try:
        return write(file, count, chunks, compressed=True)
    except lazrs.LazrsError as error:
        # The LAZ encoder hides why a write failed, so write again to get the operating system's error.
        file.seek(0, 2)
        file.write(bytes(1 << 20))
        file.flush()
        raise OSError(errno.EIO, str(error)) from error


def write(file: BinaryIO, count: int, chunks: Chunks, compressed: bool = False) -> Warnings:
    empty, warnings = first(chunks), list[VoxcliWarning]()
    new = empty.header is None
    header = _new_header(chunks) if new else _copied_header(empty)
    if not isinstance(empty.fields, LasFields):
        _fit_scales(header, chunks, new)
        if needs_wide_format(header, chunks):
            widen(header)
        colour = depth(chunks, np.uint16, "LAS", alpha=False) if new else None
        warnings += colour.warnings if colour else ()
        targets = choose_targets(header, chunks, colour, warnings)
    # laspy's minimum and maximum of an extra dimension depend on the chunks, so none are stated.
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for description in vlr.extra_bytes_structs:
            if description.data_type:  # untyped bytes keep their number in `options`
                description.options &= ~_MIN_AND_MAX
    # After a fork, the parallel coder would wait for its parent's threads.
    coder = laspy.LazBackend.Lazrs if is_forked() else laspy.LazBackend.LazrsParallel
    with laspy.LasWriter(file, header, do_compress=compressed, laz_backend=coder, closefd=False) as writer:
        parts = (
            chunk.fields.records if isinstance(chunk.fields, LasFields) else pack(chunk, header, targets)
            for chunk in chunks()
        )
        has_wide_waveforms = header.point_format.id in _WIDE_WAVEFORM_FORMATS
        for records in _of_one_channel(parts, header) if compressed and has_wide_waveforms else parts:
            writer.write_points(_Records(np.ascontiguousarray(records), header.point_format))
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
        warnings += _point_at_waveforms(writer.header)
    return tuple(warnings)


def _of_one_channel(parts: Iterable[NDArray[Any]], header: Any) -> Iterator[NDArray[Any]]:
    """lazrs 0.8 garbles the fields of waveforms where the scanner channel changes, and says nothing."""
    channels, has_waveforms = set[int](), False
    for records in parts:
        channels.update(
            np.unique(laspy.PackedPointRecord(records, header.point_format)["scanner_channel"]).tolist()
        )
        has_waveforms = has_waveforms or any(records[name].any() for name in WAVEFORM)
        if has_waveforms and len(channels) > 1:
            raise DataError("the LAZ encoder would damage waveforms of several scanner channels; write .las")
        yield records


def _point_at_waveforms(header: Any) -> Warnings:
    """Update the header's offset to the waveform record, and warn if the waveforms are not in this file."""
    encoding, start = header.global_encoding, header.start_of_first_evlr
    for vlr in header.evlrs or ():
        if (vlr.user_id, vlr.record_id) == _WAVEFORMS:
            header.start_of_waveform_data_packet_record = start
            return ()
        start += _EVLR_BYTES + len(vlr.record_data_bytes())
    header.start_of_waveform_data_packet_record = 0
    if encoding.waveform_data_packets_internal:
        encoding.waveform_data_packets_internal = False
        cause, fix = "the waveforms' samples are not carried over", "keep the input for them"
    elif encoding.waveform_data_packets_external:
        cause, fix = "the waveforms' samples are in the input's .wdp file", "copy it, under this file's name"
    else:
        return ()
    return (OutputWarning("waveforms", cause, fix),)


def _new_header(chunks: Chunks) -> Any:
    empty = first(chunks)
    point_format = 6 if not channels(empty) else 8 if find(empty.names, ["nir"]) else 7
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.creation_date, header.generating_software = _NO_DATE, "voxcli"
    header.global_encoding.wkt = True
    if isinstance(empty.crs, WktCrs):
        state_system(header, empty.crs.wkt)
    for name in find(empty.names, ["gps_time"]):
        if any(((chunk[name] < 0) | (chunk[name].astype(float) > _WEEK)).any() for chunk in chunks()):
            header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    return header


def _copied_header(cloud: Cloud) -> Any:
    header = copy.deepcopy(cloud.header)
    if cloud.crs is None and crs.from_records(crs.records_of(header)):  # a step has changed the coordinates
        drop_system(header)
    header.creation_date = header.creation_date or _NO_DATE
    if header.version.minor == 0:  # laspy does not write 1.0, whose points are those of 1.1
        header.version = laspy.header.Version(1, 1)
    # Indexes describe the input's order of points.
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [vlr for vlr in records if vlr.user_id not in ("copc", "LAStools", "laszip encoded")]
    # laspy counts the padding after the keys as a key, and GDAL then rejects them all.
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        directory.geo_keys = [key for key in directory.geo_keys if key.id]
        directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    return header


def _fit_scales(header: Any, chunks: Chunks, new: bool) -> None:
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for chunk in chunks():
        low = np.minimum(low, [chunk[axis].min() if len(chunk) else np.inf for axis in XYZ])
        high = np.maximum(high, [chunk[axis].max() if len(chunk) else -np.inf for axis in XYZ])
    if (low > high).all():
        return
    if not np.isfinite([low, high]).all():
        raise DataError("LAS cannot hold NaN or infinite coordinates; write .ply or .pcd")
    if not new and (np.abs([low, high] - header.offsets) <= _MAX_STORED_COORDINATE * header.scales).all():
        return
    header.offsets = np.rint((low + high) / 2)
    reach = np.abs([low, high] - header.offsets).max(axis=0)
    # Seven digits across the cloud, and no coarser than a ten-thousandth unless int32 forces that.
    wanted = [10.0 ** min(-4, math.floor(math.log10(max(extent, 0.01))) - 7) for extent in high - low]
    needed = [10.0 ** math.ceil(math.log10(max(one, 0.01) / _MAX_STORED_COORDINATE)) for one in reach]
    if (needed > np.maximum(_COARSEST_STEP, 0 if new else header.scales)).any():
        raise DataError(
            f"the points span {max(high - low):.3g}, so LAS's integers would round them to steps of "
            f"{max(needed):g}; write .ply, or leave stray points out with --range"
        )
    header.scales = np.maximum(wanted if new else header.scales, needed)
