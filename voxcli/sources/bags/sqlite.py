"""A SQLite bag. Only its topics and its messages are read, so no other table can stand in the way."""

from __future__ import annotations

import array
import collections
import contextlib
import itertools
from typing import Any

import apsw
import numpy as np
from numpy.typing import NDArray

from voxcli.sources.bags.part import Part, channel_of

MAGIC = b"SQLite format 3\0"

# What a file that ends early raises. A table that is missing is one that the recorder had not yet made.
_DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, EOFError)


class Sqlite(Part):
    """An offset is a message's row, and there are no blocks."""

    def __init__(self, database: apsw.Connection) -> None:
        super().__init__()
        self._database = database
        try:
            self._read_topics()
            self._count()
        except _DAMAGE:
            found: dict[int, array.array[int]] = collections.defaultdict(lambda: array.array("q"))
            self.cut = True
            with contextlib.suppress(*_DAMAGE):
                self._walk(found)
            self._take_found(found)

    def _rows(self, query: str, *values: int) -> Any:
        return self._database.execute(query, values)

    def _read_topics(self) -> None:
        columns = [row[1] for row in self._rows("PRAGMA table_info(topics)")]
        serialization = "serialization_format" if "serialization_format" in columns else "'cdr'"
        for channel, *texts in self._rows(f"SELECT id, name, type, {serialization} FROM topics ORDER BY id"):
            self.channels[channel] = channel_of(*(str(text or "") for text in texts))

    def _count(self) -> None:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        if rows := [row for row in self._rows(query) if row[0] in self.channels]:
            self.counts = {channel: count for channel, count, _, _ in rows}
            self.span = min(row[2] for row in rows), max(row[3] for row in rows)

    def _walk(self, found: dict[int, array.array[int]]) -> None:
        self._rows("PRAGMA writable_schema = ON")  # or a file shorter than its header says is refused
        self._read_topics()
        # The data is read too, since only that shows whether a message is whole.
        for row, channel, time, _ in self._rows("SELECT id, topic_id, timestamp, data FROM messages"):
            if channel in self.channels and isinstance(time, int):
                found[channel].extend((time, 0, row))

    def _places_of(self, channel: int) -> NDArray[np.int64]:
        if self.cut:
            return super()._places_of(channel)
        rows = self._rows("SELECT timestamp, 0, id FROM messages WHERE topic_id = ?", channel)
        return np.fromiter(itertools.chain.from_iterable(rows), np.int64).reshape(-1, 3)

    def data(self, channel: int, block: int, offset: int) -> bytes:
        ((data,),) = self._rows("SELECT data FROM messages WHERE id = ?", offset).fetchall()
        return data if isinstance(data, bytes) else b""
