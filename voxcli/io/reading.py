"""Reading clouds: whole, or in chunks."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, TypeVar

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.atomic import PathLike
from voxcli.io.columns import SKIP, UNWANTED, layout_of
from voxcli.io.formats import Format, input_format
from voxcli.io.names import MAX_FIELDS
from voxcli.io.source import CannotStream, Source, open_source, unreadable
from voxcli.options.values import whole
from voxcli.support.copies import with_members

if TYPE_CHECKING:
    from voxcli.io.las.outline import Outline

# The bytes that every memory budget sets aside for a reader, such as for a block of text or the LAZ decoder.
READER_RESERVE = 12 << 20

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Reading:
    """How the inputs are to be read."""

    format: str | None = None
    columns: int | tuple[str, ...] | None = None  # as the user gave them
    # A preset's or config's layout for `.bin` files. Unlike `columns`, it is checked against the data.
    expected_columns: tuple[str, ...] | None = None
    table_columns: tuple[str, ...] | None = None  # a config's layout for an .npy table of that width
    checks_every_bin: bool = True  # if False, one valid .bin vouches for the layout of its whole folder
    is_for_a_dataset: bool = False  # `columns` may then have been meant for only some of its .bin files
    faces: bool = False  # whether a mesh that is read whole keeps them
    # Names those of a file's fields that are used, or raises `DataError`. A reader may leave out the rest.
    needed: Callable[[Cloud], Collection[str]] | None = None
    # The next two are caches, keyed by input path, for a job that reads its inputs more than once.
    copies: Mapping[str, IO[bytes]] | None = None  # temporary copies of piped inputs
    learnt: dict[str, Any] | None = None  # what a reader found out in its first pass

    def copy_of(self, path: str) -> IO[bytes] | None:
        return self.copies.get(path) if self.copies else None

    @property
    def column_names(self) -> int | tuple[str, ...] | None:
        """`columns` for a format that has its own types. Those to skip have names until they are read."""
        if not isinstance(self.columns, tuple):
            return self.columns
        if len(self.columns) == 1:  # a dataset's layout
            return None
        names = layout_of(self.columns).names
        return tuple(f"{UNWANTED}{n + 1})" if name == SKIP else name for n, name in enumerate(names))

    def __post_init__(self) -> None:
        if isinstance(self.columns, tuple):
            layout_of(self.columns)
        elif self.columns is not None:
            object.__setattr__(self, "columns", whole(3, MAX_FIELDS).checked("columns", self.columns))


def read_chunks(path: PathLike, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    """One file in chunks of at most `rows` points (None: any size), and at least one chunk.

    Fields, types and values do not depend on `rows`, and each reading gives the same chunks.
    A fault may show only after the last chunk.
    """
    path = os.fspath(path)
    entry = input_format(path, reading.format)
    with _errors_naming(path) as name, open_source(path, entry.reader, reading.copy_of(path)) as source:
        if rows is not None and not entry.streams:
            raise CannotStream(f"{entry.name} files cannot be streamed", "convert it to PLY or LAS first")
        for chunk in entry.reading_module().chunks(source, reading, rows):
            notices = tuple(warning.about(name) for warning in chunk.notices)
            if entry.takes_columns and entry.reader != "bin" and isinstance(reading.columns, tuple):
                chunk = _without_skipped(chunk)
            yield with_members(chunk, source=name, format=entry.name, notices=notices)


def _without_skipped(chunk: Cloud) -> Cloud:
    if not (skipped := {name for name in chunk.names if name.startswith(UNWANTED)}):
        return chunk
    features = chunk.default_features and tuple(one for one in chunk.default_features if one not in skipped)
    fields = {name: values for name, values in chunk.fields.items() if name not in skipped}
    return with_members(chunk, fields=fields, default_features=features)


def _ask(path: str, reading: Reading, entry: Format, question: Callable[[Source, Reading], Answer]) -> Answer:
    """Open the file for one of its reader's functions."""
    with _errors_naming(path), open_source(path, entry.reader, reading.copy_of(path)) as source:
        return question(source, reading)


def read_blank(path: str, reading: Reading) -> Cloud:
    """The cloud of a LAS or LAZ file with no points, for which none is decoded."""
    entry = input_format(path, reading.format)
    cloud = _ask(path, reading, entry, entry.reading_module().blank)
    return with_members(cloud, source=path, format=entry.name)


def read_outline(path: str, reading: Reading) -> Outline:
    """Of a LAS or LAZ file."""
    from voxcli.io.las.outline import outline

    return _ask(path, reading, input_format(path, reading.format), outline)


def estimate_points(path: PathLike, reading: Reading) -> int | None:
    """About how many points a file holds, from its header or its size. None for a pipe."""
    path = os.fspath(path)
    entry = input_format(path, reading.format)
    if is_pipe(path) and reading.copy_of(path) is None:
        return None
    return _ask(path, reading, entry, entry.reading_module().count)


def estimate_widths(path: str, reading: Reading) -> list[int]:
    """About how many bytes each field takes per point once read. A pipe must have been copied first."""
    entry = input_format(path, reading.format)
    return _ask(path, reading, entry, entry.reading_module().widths)


def estimate_buffers(path: str, reading: Reading) -> int:
    """The bytes that a file's reader holds beyond `READER_RESERVE`, however few rows it is asked for."""
    entry = input_format(path, reading.format)
    buffers = getattr(entry.reading_module(), "buffers", None)
    return 0 if buffers is None else _ask(path, reading, entry, buffers)


def may_have_faces(path: str, reading: Reading) -> bool:
    """A pipe must have been copied first."""
    entry = input_format(path, reading.format)
    question = getattr(entry.reading_module(), "may_have_faces", None)
    return question is not None and _ask(path, reading, entry, question)


def is_pipe(path: str) -> bool:
    return path == "-" or (not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path))


@contextlib.contextmanager
def _errors_naming(path: str) -> Iterator[str]:
    """Put the file's name in front of whatever goes wrong while it is read."""
    name = "standard input" if path == "-" else path
    try:
        yield name
    except DataError as error:
        raise type(error)(f"{name}: {error.args[0]}", *error.args[1:]) from error
    except OSError as error:
        raise unreadable(path, error) from error
