"""From the bytes of ROS messages to clouds."""

from __future__ import annotations

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from voxcli.cloud import Cloud, Columns
from voxcli.errors import DataError
from voxcli.io.names import field_names, native, spread
from voxcli.io.pcd.reader import SHIFTS
from voxcli.support.meanings import COLOUR, PACKED_COLOURS

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
TRANSFORMS = "tf2_msgs/msg/TFMessage"

_ZSTD = b"\x28\xb5\x2f\xfd"

# PointField's datatypes, from 1 up.
_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1")
_LIVOX = {
    "x": "f4",
    "y": "f4",
    "z": "f4",
    "reflectivity": "u1",
    "tag": "u1",
    "line": "u1",
    "offset_time": "u4",
}
_LIVOX_OFFSETS = (4, 8, 12, 16, 17, 18, 0)


def is_cloud(kind: str) -> bool:
    return kind == POINT_CLOUD or (kind.startswith("livox") and kind.endswith("/CustomMsg"))


@functools.cache
def _store(ros1: bool) -> Any:
    """The rosbags type store with the standard messages, since older bags hold no definitions.

    These messages are the same in every ROS distribution.
    """
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if TRANSFORMS not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return store


def _bytes(message: Any) -> bytes:
    """Decompress a message if ROS 2 compressed it. CDR data never starts with Zstandard's magic number."""
    if message.ros1 or message.data[:4] != _ZSTD:
        return message.data
    from voxcli.sources.bags.records import zstd

    try:
        return zstd.decompress(message.data)
    except zstd.ZstdError as error:
        raise _not_whole(message, "compressed message", error) from error


def decode(message: Any, kind: str) -> Any:
    store, data = _store(message.ros1), _bytes(message)
    try:
        return (store.deserialize_ros1 if message.ros1 else store.deserialize_cdr)(data, kind)
    except Exception as error:  # the generated code fails wherever the bytes run out
        raise _not_whole(message, kind, error) from error


def _not_whole(message: Any, kind: str, cause: object) -> DataError:
    return DataError(f"a message of {message.topic} is not a whole {kind} ({cause}); copy the bag again")


class _Stamped:
    """A cursor over the bytes of a message that starts with a header.

    rosbags' own deserializer would copy a cloud, or create an object for each point.
    """

    def __init__(self, message: Any) -> None:
        self.data, self._aligned = _bytes(message), not message.ros1
        self.order = ">" if self._aligned and self.data[1:2] == b"\0" else "<"
        self.position = 4  # past ROS 1's sequence number, or CDR's preamble
        seconds, nanoseconds = self.read("I"), self.read("I")
        self.time = seconds * 10**9 + nanoseconds
        self.frame = self.text()

    def sized(self) -> memoryview:
        length = self.read("I")
        self.position += length
        self._check_end()
        return memoryview(self.data)[self.position - length : self.position]

    def text(self) -> str:
        return bytes(self.sized()).rstrip(b"\0").decode(errors="replace")

    def read(self, code: str) -> int:
        size = struct.calcsize(self.order + code)
        start = self.position + (4 - self.position) % size * self._aligned
        self.position = start + size
        self._check_end()
        return struct.unpack_from(self.order + code, self.data, start)[0]

    def _check_end(self) -> None:
        if self.position > len(self.data):
            raise DataError("a message ends within its header; copy the bag again")


def header_of(message: Any) -> tuple[int, str]:
    """The message's stamp in nanoseconds, which some drivers leave at 0, and its frame id."""
    header = _Stamped(message)
    return header.time, header.frame.lstrip("/")


def cloud_of(message: Any, kind: str) -> Cloud:
    if kind != POINT_CLOUD:
        return _livox(message)
    layout = _layout_of(message)
    return (
        _point_cloud(layout) if layout.height * layout.width or layout.data else _no_points(layout, message)
    )


def _no_points(layout: _PointCloud, message: Any) -> Cloud:
    """A filter that is left with nothing lists no fields, or only some. It gets those of the other clouds."""
    try:
        own = _point_cloud(layout)
    except DataError:
        own = None
    others = message.schema() if message.schema else None
    if others is not None and (own is None or set(own.names) < set(others.names)):
        return others
    return Cloud(Columns(np.empty((0, 3), np.float32), "xyz")) if own is None else own


def _livox(message: Any) -> Cloud:
    body = _Stamped(message)
    time_base, _, _, count = map(body.read, "QIII")  # between them: the number of points, an id, spare bytes
    step = 19 if message.ros1 else 20
    if not count * step - 1 <= len(body.data) - body.position < count * step + 4:
        raise DataError(
            f"has {len(body.data):,} bytes, which are not {count:,} Livox points; copy the bag again"
        )
    fields = {
        name: native(
            np.ndarray(count, body.order + code, body.data, body.position + offset * bool(count), step)
        )
        for (name, code), offset in zip(_LIVOX.items(), _LIVOX_OFFSETS, strict=True)
    }
    lead = (time_base - (body.time or message.time)) / 1e9
    return Cloud(
        fields, times_from=lead if abs(lead) < 1 else 0
    )  # farther off, it is on the sensor's own clock


class _MessageField(NamedTuple):
    name: str
    offset: int
    datatype: int
    repeats: int


class _PointCloud(NamedTuple):
    height: int
    width: int
    fields: list[_MessageField]
    is_bigendian: int
    point_step: int
    row_step: int
    data: memoryview


def _layout_of(message: Any) -> _PointCloud:
    try:
        body = _Stamped(message)
        height, width, count = map(body.read, "III")
        fields = [
            _MessageField(body.text(), body.read("I"), body.read("B"), body.read("I")) for _ in range(count)
        ]
        big, point_step, row_step = map(body.read, "BII")
        data, _dense = body.sized(), body.read("B")
    except DataError:
        raise _not_whole(message, POINT_CLOUD, "it ends early") from None
    if (spare := len(body.data) - body.position) > (0 if message.ros1 else 3):  # CDR may be padded
        raise _not_whole(message, POINT_CLOUD, f"{spare:,} bytes follow it")
    return _PointCloud(height, width, fields, big, point_step, row_step, data)


def _point_cloud(message: _PointCloud) -> Cloud:
    data, height, width, step = message.data, message.height, message.width, message.point_step
    # Some drivers leave the row step at 0, or at what it was before they filtered the points.
    padded = height > 1 and message.row_step and len(data) != height * width * step
    row_step = message.row_step if padded else width * step
    needed = height * width and (height - 1) * row_step + width * step
    if row_step < width * step or not needed <= len(data) < max(
        height * max(row_step, message.row_step), needed
    ) + max(step, 1):
        raise DataError(
            f"has {len(data):,} bytes of data for {height:,} x {width:,} points of {step} bytes; "
            "record it again"
        )
    order, columns, places = ">" if message.is_bigendian else "<", [], []
    for field in (field for field in message.fields if field.name.strip("_")):
        dtype = np.dtype(order + _TYPES[field.datatype - 1]) if 0 < field.datatype <= len(_TYPES) else None
        if dtype is None or field.offset + dtype.itemsize * (count := max(field.repeats, 1)) > step:
            raise DataError(
                f"its field {field.name!r} has an unknown type or lies outside the point; record it again"
            )
        packed = field.name.lower() in PACKED_COLOURS and dtype.itemsize == 4 and count == 1
        layout = (height, width, count), order + "u4" if packed else dtype, data, field.offset * bool(needed)
        values = np.ndarray(*layout, (row_step, step, dtype.itemsize)) if needed else np.empty(*layout[:2])
        values = values.reshape(height * width, count)
        if packed:
            channels = (*COLOUR, "alpha") if field.name.lower() == "rgba" else COLOUR
            columns += [(name, (values[:, 0] >> SHIFTS[name]).astype(np.uint8)) for name in channels]
        else:
            columns += spread(field.name, values)
        places.append((field.offset, values.dtype, count))
    if not columns and not height * width:
        return Cloud(Columns(np.empty((0, 3), np.float32), "xyz"))
    if not columns:
        raise DataError(f"has {height * width:,} points but no fields; record it again")
    names = field_names([name for name, _ in columns])
    if (
        needed
        and row_step == width * step
        and places == [(4 * place, np.float32, 1) for place in range(len(names))]
    ):
        raw = np.frombuffer(data, np.uint8, needed)
        # The frame id's length can misalign the data. One copy is faster than NumPy's unaligned access.
        raw = raw if raw[:4].view(np.float32).flags.aligned else raw.copy()
        return Cloud(Columns(np.ndarray((height * width, len(names)), np.float32, raw, 0, (step, 4)), names))
    return Cloud({name: values for name, (_, values) in zip(names, columns, strict=True)})
