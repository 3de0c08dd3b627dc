"""The table of formats. Each is a module of this package, imported only when a file needs it.

A module that reads has

    chunks(source, reading, rows) -> Iterator[Cloud]    at least one chunk; `rows` None means any size
    count(source, reading) -> int                       cheap, and for text only an estimate
    widths(source, reading) -> list[int]                cheap: about how many bytes each field takes
    buffers(source, reading) -> int                     optional: the bytes that it holds beyond its reserve
    may_have_faces(source, reading) -> bool             optional, and cheap. It then follows `reading.faces`

and raises `DataError` without the file's name. A module that writes has

    write(file, count, chunks) -> Warnings              `chunks()` may be called often
and raises `DataError` if the format cannot hold the points.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.warning import Warnings

_IN_A_FOLDER = ("arrow", "bin", "e57", "las", "meshes", "pcd", "ply", "text")

Chunks = Callable[[], Iterable[Cloud]]


@functools.cache
def _module(name: str) -> Any:
    return importlib.import_module(f"voxcli.io.{name}")


class Format(NamedTuple):
    name: str
    reader: str
    writer: str | None = None
    streams: bool = True

    @property
    def reads_twice(self) -> bool:
        """Whether giving chunks takes another pass, because the fields' types depend on all their values."""
        return self.reader in ("text", "ptx", "arrow")

    @property
    def takes_columns(self) -> bool:
        """Whether `--columns` can name its columns. The other formats always name their own."""
        return self.reader in ("bin", "text", "npy", "npz_cloud", "arrow")

    @property
    def interprets_fields(self) -> bool:
        """Whether it has places of its own for fields such as a colour or a class."""
        return self.reader in ("ply", "pcd", "las")

    def reading_module(self) -> Any:
        return _module(f"{self.reader}.reader" if self.reader in _IN_A_FOLDER else self.reader)

    def writing_function(self) -> Callable[..., Warnings]:
        module, _, function = str(self.writer).partition(":")
        return getattr(_module(module), function or "write")


FORMATS = {
    entry.name: entry
    for entry in (
        Format("ply", "ply", "ply.writer"),
        Format("pcd", "pcd", "pcd.writer"),
        Format("las", "las", "las.writer"),
        Format("laz", "las", "las.writer:write_compressed"),
        Format("bin", "bin", "plain_writers:write_bin"),
        Format("csv", "text", "plain_writers:write_csv"),
        Format("npy", "npy", "plain_writers:write_npy"),
        Format("feather", "arrow", "arrow.writer:write_feather"),
        Format("arrow", "arrow", "arrow.writer:write_feather"),
        Format("parquet", "arrow", "arrow.writer:write_parquet"),
        Format("npz", "npz_cloud", streams=False),
        Format("e57", "e57"),
        Format("ptx", "ptx"),
        *(Format(name, "text") for name in ("xyz", "txt", "tsv", "pts", "asc", "xyzn", "xyzrgb")),
        *(Format(name, "meshes", streams=False) for name in ("obj", "stl", "off", "gltf", "glb")),
    )
}
WRITABLE = tuple(name for name, entry in FORMATS.items() if entry.writer)
# These are for voxels alone.
RASTERS, VOLUMES = ("tif", "tiff"), ("binvox", "vox", "vti")
NAME_OTHER_FILES = (".obj", ".gltf")  # their materials and their buffers


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


LAS_SUFFIXES = (".las", ".laz")


def is_las(path: str, asked: str | None) -> bool:
    """`asked` is the value of `--format`."""
    return (path if asked is None else f".{asked}").lower().endswith(LAS_SUFFIXES)


BAG_SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def bag_files(path: str) -> list[str]:
    """The storage files of a bag: `path` itself, or the parts in a ROS 2 bag's folder.

    Empty for a non-bag.
    """
    if not os.path.isdir(path):
        return [path] if path.lower().endswith(BAG_SUFFIXES) else []
    return [os.path.join(path, name) for name in bag_parts(os.listdir(path))]


def bag_parts(names: Sequence[str]) -> list[str]:
    """The names in a folder listing that are the parts of one ROS 2 bag, or an empty list.

    A killed recorder writes no `metadata.yaml`, so numbered files that share a stem also count.
    """
    parts = [name for name in names if name.lower().endswith(BAG_SUFFIXES[2:]) and not name.startswith(".")]
    stems = {re.sub(r"_\d+\.[\w.]+$", "/", name) for name in parts}
    whole = "metadata.yaml" in names or (len(stems) == 1 and min(stems).endswith("/"))
    return [name for name in parts if whole and name.removesuffix(".zstd") not in set(parts) - {name}]


def _log_places(file: str) -> list[str]:
    """Where a SQLite file's logs would be: beside it, and if it is a link, beside its target."""
    if not file.lower().endswith(".db3"):
        return []
    places = [file, os.path.realpath(file)] if os.path.islink(file) else [file]
    return [place + suffix for place in places for suffix in ("-wal", "-journal")]


def sqlite_logs(file: str) -> list[str]:
    """The logs that a killed recorder left of a storage file. They hold some of its contents."""
    return [log for log in _log_places(file) if os.path.isfile(log) and os.path.getsize(log)]


def watched_bag_files(path: str) -> list[str]:
    """The files whose change, or whose appearance, would make the bag another."""
    files = bag_files(path)
    metadata = [os.path.join(path, "metadata.yaml")] if os.path.isdir(path) else []
    # A folder changes when a file appears in it, which spares a split bag a look for each part's logs.
    logs = [log for file in files for log in _log_places(file) if not metadata or os.path.exists(log)]
    return [path, *metadata, *files, *logs]


def is_bag(path: str) -> bool:
    return (
        path.lower().endswith(BAG_SUFFIXES)
        if not os.path.isdir(path)
        else os.access(path, os.R_OK) and bool(bag_files(path))
    )


def input_format(path: str, asked: str | None) -> Format:
    known = ", ".join(FORMATS)
    if asked is not None:
        name = asked.lower().rpartition(".")[2]
        if name not in FORMATS:
            raise UsageError(f"there is no format named {asked!r}; choose from {known}")
        return FORMATS[name]
    if path == "-":
        raise UsageError(f"standard input has no suffix to tell its format; give --format, one of {known}")
    if (suffix := suffix_of(path)) in FORMATS:
        return FORMATS[suffix]
    if os.path.isdir(path):
        raise DataError(f"{path}: is a folder; name a file, or use voxcli batch")
    if suffix in RASTERS:
        raise DataError(f"{path}: is a raster, which voxcli writes but does not read; open it in a GIS")
    if suffix in VOLUMES:
        raise DataError(
            f"{path}: is a grid that voxcli writes but does not read; write an .npz to view or load"
        )
    cause = f"the suffix .{suffix} is unknown" if suffix else "has no suffix to tell its format"
    raise DataError(f"{path}: {cause}; rename it or give --format, one of {known}")


def output_format(path: str) -> Format:
    if suffix_of(path) not in WRITABLE:
        raise UsageError(f"{path}: a cloud cannot be written under this suffix; use .{', .'.join(WRITABLE)}")
    if path.lower().endswith((".copc.laz", ".copc.las")):
        raise UsageError(
            f"{path}: voxcli writes plain LAZ, and other tools would take this name for COPC; leave .copc out"
        )
    return FORMATS[suffix_of(path)]
