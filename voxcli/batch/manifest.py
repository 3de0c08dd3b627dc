"""`manifest.jsonl`: a row for each file, which is both the batch's log and what a resumed run goes by."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from voxcli.batch import storage
from voxcli.batch.locks import locked
from voxcli.batch.storage import Stamp
from voxcli.errors import DataError, OutputError
from voxcli.io.atomic import atomic_write, writing
from voxcli.operations.schema import Schema

NAME = "manifest.jsonl"
LOCK_NAME = ".manifest.lock"
FORMAT_VERSION = 2  # rows of version 1 were made under the defaults that `outdated.py` tells of

Row = dict[str, Any]


class Made(NamedTuple):
    """The part of a manifest row that resuming needs. A large dataset's full rows would take gigabytes."""

    input: str
    settings: str
    input_stamp: Stamp | None  # None if the latest attempt failed
    output_stamp: Stamp | None  # as voxcli left it
    choices: Mapping[str, Any]  # empty in the rows of earlier releases
    old_warnings: int | None  # how many a row of version 1 has; None for a later one
    schema: Schema | None

    def made_by(self) -> dict[str, Any]:
        return made_by(self.input, self.settings, self.choices)


def made_by(source: str, fingerprint: str, choices: Mapping[str, Any]) -> dict[str, Any]:
    """A row's `made_by` entry: the input and the settings that produced its output."""
    return {"input": source, "settings": fingerprint, **({"choices": choices} if choices else {})}


def open_manifest(folder: str) -> LocalManifest | RemoteManifest:
    return RemoteManifest(folder) if storage.is_url(folder) else LocalManifest(folder)


def failures_in(folder: str) -> dict[str, tuple[str, str]]:
    """The input and the error of each result that a batch failed to make, by the manifest's last row."""
    rows = {}
    with contextlib.suppress(OSError), open(os.path.join(folder, NAME), "rb") as manifest:
        for line in manifest:
            with contextlib.suppress(ValueError, LookupError, TypeError):  # a killed run leaves half a line
                row = json.loads(line)
                rows[os.path.normpath(row["output"])] = (
                    row["status"],
                    (str(row.get("input")), str(row.get("error"))),
                )
    return {name: failure for name, (status, failure) in rows.items() if status == "failed"}


def _parse(name: str, line: bytes) -> Row | None:
    """Parse one manifest row. Returns None for the partial line that a killed run leaves."""
    try:
        row = json.loads(line.decode())
    except ValueError:
        return None
    if not (isinstance(row, dict) and "format_version" in row and "output" in row and "status" in row):
        raise DataError(f"{name}: is not a voxcli manifest; move it away, or write to another folder")
    if row["format_version"] > FORMAT_VERSION:
        raise DataError(f"{name}: has format version {row['format_version']}, from a newer voxcli; upgrade")
    return row


def _made(rows: Iterable[Row]) -> dict[str, Made]:
    """The outputs that voxcli made, going by each one's last row."""
    made, choices = {}, dict[str, Any]()
    for row in rows:
        if origin := row.get("made_by"):
            if origin.get("choices", {}) != choices:  # rows that agree share one object
                choices = origin.get("choices", {})
            made[row["output"]] = Made(
                origin["input"],
                sys.intern(origin["settings"]),
                row["input_stamp"] if row["status"] == "done" else None,
                row.get("output_stamp"),
                choices,
                len(row.get("warnings", ())) if row["format_version"] == 1 else None,
                Schema.of_row(row),
            )
        else:
            made.pop(row["output"], None)
    return made


def _encode(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()


def _by_output(rows: Iterable[Row]) -> dict[str, Row]:
    """The last row of each output, in the outputs' order."""
    return dict(sorted({row["output"]: row for row in rows}.items()))


class LocalManifest:
    """A manifest on disk. Runs that share it append under a lock, and each compacts it when it ends."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, NAME)
        self._lock_path = os.path.join(folder, LOCK_NAME)
        self._is_tidy = False

    def read(self) -> dict[str, Made]:
        try:
            with open(self._path, "rb") as file:
                return _made(self._rows(file))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise DataError(
                f"{self._path}: cannot be read ({error.strerror}); check its permissions"
            ) from error

    def _rows(self, file: BinaryIO) -> Iterator[Row]:
        self._is_tidy, previous = True, ""
        for line in file:
            row = _parse(self._path, line)
            if row is None or row["output"] <= previous:
                self._is_tidy = False
            if row is not None:
                previous = row["output"]
                yield row

    def add(self, rows: Sequence[Row]) -> None:
        self._is_tidy = False
        with writing(self._path), locked(self._lock_path), open(self._path, "a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            file.write((b"" if file.read(1) in (b"", b"\n") else b"\n") + _encode(rows))

    def tidy(self, scratch: str | None) -> None:
        """Rewrite the file with only the last row of each output, sorted by output name."""
        if self._is_tidy:
            return
        with (
            writing(self._path),
            locked(self._lock_path),
            atomic_write(self._path, True, scratch) as tidied,
            contextlib.suppress(FileNotFoundError),
            open(self._path, "rb") as file,
        ):
            places, place = {}, 0
            for line in file:
                if row := _parse(self._path, line):
                    places[row["output"]] = place
                place += len(line)
            for output in sorted(places):
                file.seek(places[output])
                tidied.write(file.readline().rstrip() + b"\n")


class RemoteManifest:
    """A manifest in an object store, which can neither append nor lock.

    Rows go into part files that never change once written, and the manifest is rebuilt from them. A part is
    deleted only once a newer one holds its rows.
    """

    _FLUSH_SECONDS = 10

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._waiting: list[Row] = []
        self._flushed = time.monotonic()

    def read(self) -> dict[str, Made]:
        with storage.remote(self._folder) as (system, path):
            return _made(self._read(system, path)[1].values())

    def _read(self, system: Any, path: str) -> tuple[list[str], dict[str, Row]]:
        while True:
            parts = system.find(f"{path}/.manifest")
            names = parts or system.find(f"{path}/{NAME}")
            with contextlib.suppress(FileNotFoundError):  # another run has merged the parts: look again
                rows = [_parse(name, line) for name in names for line in system.cat_file(name).splitlines()]
                return parts, _by_output(sorted(filter(None, rows), key=lambda row: row["finished"]))

    def add(self, rows: Sequence[Row]) -> None:
        self._waiting += rows
        if time.monotonic() - self._flushed > self._FLUSH_SECONDS:
            with storage.remote(self._folder, OutputError) as (system, path):
                self._flush(system, path)

    def _flush(self, system: Any, path: str) -> None:
        if not system.find(f"{path}/.manifest"):  # a folder copied without its hidden files
            self._waiting[:0] = self._read(system, path)[1].values()
        self._write_part(system, path, self._waiting)
        self._waiting, self._flushed = [], time.monotonic()

    @staticmethod
    def _write_part(system: Any, path: str, rows: Iterable[Row]) -> None:
        system.makedirs(f"{path}/.manifest", exist_ok=True)
        system.pipe_file(f"{path}/.manifest/{os.urandom(8).hex()}.jsonl", _encode(rows))

    def tidy(self, scratch: str | None) -> None:
        with storage.remote(self._folder, OutputError) as (system, path):
            self._flush(system, path)
            parts, rows = self._read(system, path)
            self._write_part(system, path, rows.values())
            for part in parts:
                with contextlib.suppress(FileNotFoundError):
                    system.rm_file(part)
            written = None
            while rows != written:  # a shard that ended meanwhile must not lose its rows to this write
                system.pipe_file(f"{path}/{NAME}", _encode(rows.values()))
                written, rows = rows, self._read(system, path)[1]
