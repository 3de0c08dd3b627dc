"""The sizes of an Arrow file's batches, read from its FlatBuffers metadata without decompressing them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

# The numbers of fields, in Arrow's File.fbs and Message.fbs.
_FOOTER_BATCHES, _MESSAGE_HEADER, _BATCH_LENGTH, _BATCH_COMPRESSION = 3, 2, 0, 3
_BLOCK_BYTES, _TRAILER_BYTES = 24, 10


class RecordBatch(NamedTuple):
    rows: int
    compressed: bool


def _number(data: Any, kind: str, place: int) -> int:
    return int(struct.unpack_from(f"<{kind}", data, place)[0])


def _follow(data: Any, place: int) -> int:
    return place + _number(data, "I", place)


def _field(data: Any, table: int, number: int) -> int:
    """Where a table's field is, or 0 if it has its default."""
    layout, entry = table - _number(data, "i", table), 4 + 2 * number
    offset = _number(data, "H", layout + entry) if entry < _number(data, "H", layout) else 0
    return offset and table + offset


def _footer_messages(ipc: Any, file: Any) -> Iterator[Any]:
    """Yield the batch messages that the footer lists. Not every writer's file can be read as a stream."""
    end = len(file) - _TRAILER_BYTES
    if vector := _field(file, _follow(file, end - _number(file, "i", end)), _FOOTER_BATCHES):
        start = _follow(file, vector)
        for number in range(_number(file, "I", start)):
            yield ipc.read_message(file[_number(file, "q", start + 4 + number * _BLOCK_BYTES) :])


def batches_of(ipc: Any, file: Any, indexed: bool) -> Iterator[RecordBatch]:
    """Yield each record batch's row count and whether it is compressed.

    `file` is a pyarrow buffer, in the file format if `indexed` and otherwise in the stream format.
    """
    for message in _footer_messages(ipc, file) if indexed else ipc.MessageReader.open_stream(file):
        if message.type == "record batch":
            data = message.metadata
            table = _follow(data, _field(data, _follow(data, 0), _MESSAGE_HEADER))
            length = _field(data, table, _BATCH_LENGTH)
            yield RecordBatch(
                length and _number(data, "q", length), bool(_field(data, table, _BATCH_COMPRESSION))
            )
