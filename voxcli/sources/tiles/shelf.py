"""Arrays that one tile leaves for another: in memory while there is room, and then in files."""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.atomic import writing


class Shelf:
    """An array is added to in pieces, and can be read once it is `finished`."""

    def __init__(self, room: float = math.inf, folder: str | None = None, is_shared: bool = False) -> None:
        """It holds `room` bytes in memory. If it `is_shared`, other processes find its files in `folder`.

        Otherwise they are in a temporary folder inside that one.
        """
        self.room, self.written = room, 0
        self._parent, self._folder = folder, folder if is_shared else None
        self._held: dict[str, list[NDArray[Any]]] = {}
        self._unfinished: dict[str, str] = {}
        self._cleanup = contextlib.ExitStack()

    def path(self, name: str) -> str:
        if self._folder is None:
            own = tempfile.TemporaryDirectory(prefix=".voxcli-", dir=self._parent, ignore_cleanup_errors=True)
            self._folder = self._cleanup.enter_context(own)
        return os.path.join(self._folder, name)

    def add(self, name: str, rows: NDArray[Any]) -> None:
        if name not in self._unfinished and rows.nbytes < self.room:
            self._held.setdefault(name, []).append(rows)
            self.room -= rows.nbytes
            return
        pieces = [*self._release(name), rows]
        with writing(f"a temporary file in {self._parent or tempfile.gettempdir()}"):
            draft = self._unfinished.setdefault(name, self.path(f"{name}.{os.urandom(4).hex()}"))
            with open(draft, "ab") as file:
                self.written += sum(
                    file.write(np.ascontiguousarray(one).view(np.uint8).data) for one in pieces
                )

    def finish(self, name: str) -> None:
        if (draft := self._unfinished.pop(name, None)) is not None:
            os.replace(draft, self.path(name))

    def has(self, name: str) -> bool:
        return name in self._held or (self._folder is not None and os.path.exists(self.path(name)))

    def read(self, name: str, dtype: np.dtype[Any], rows: int | None = None) -> Iterator[NDArray[Any]]:
        """At most so many rows at a time, and nothing if nothing was added."""
        if name in self._held:
            for piece in self._held[name]:
                step = rows or len(piece) or 1
                yield from (piece[start : start + step] for start in range(0, len(piece), step))
        elif self.has(name):
            with open(self.path(name), "rb") as file:
                while len(piece := np.fromfile(file, dtype, rows or -1)):
                    yield piece

    def discard(self, name: str) -> None:
        self._release(name)
        for path in (self._unfinished.pop(name, None), self._folder and self.path(name)):
            if path:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)

    def _release(self, name: str) -> list[NDArray[Any]]:
        pieces = self._held.pop(name, [])
        self.room += sum(piece.nbytes for piece in pieces)
        return pieces

    def close(self) -> None:
        self._cleanup.close()
