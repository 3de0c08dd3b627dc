"""Files that are local paths or fsspec URLs."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from voxcli.errors import DataError, OutputError, UsageError, VoxcliError, install_hint

# Tells whether a file has changed: its size, and its modification time or the store's own tag.
Stamp = str

# On these an upload appears whole or not at all, and a rename would be a second copy.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs")


def is_url(location: str) -> bool:
    return "://" in location and re.match(r"[a-zA-Z][\w+.-]+://", location) is not None


def absolute(location: str) -> str:
    """An absolute path or a URL, which names the same file on every worker."""
    location = location.removeprefix("file://")
    return location.rstrip("/") if is_url(location) else os.path.abspath(location)


def join(folder: str, relative: str) -> str:
    if os.sep == "/" or is_url(folder):
        return f"{folder.removesuffix('/')}/{relative}"
    return folder.removesuffix(os.sep) + os.sep + relative.replace("/", os.sep)


@contextlib.contextmanager
def remote(url: str, failure: type[VoxcliError] = DataError) -> Iterator[tuple[Any, str]]:
    """Yield the URL's fsspec file system and the path within it. The store's errors become `failure`."""
    try:
        import fsspec

        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise UsageError(f"{url}: needs a package ({error}); for S3, {install_hint('s3')}") from error
    except ValueError as error:
        raise UsageError(
            f"{url}: {error}; give a path or an fsspec URL such as s3://bucket/folder"
        ) from error
    try:
        yield system, path
    except VoxcliError:
        raise
    except Exception as error:
        raise failure(f"{url}: {type(error).__name__}: {error}; check the address and credentials") from error


def remote_stamp(details: Mapping[str, Any]) -> Stamp:
    tags = (details.get(key) for key in ("ETag", "etag", "md5Hash", "mtime", "created"))
    return f"{details['size']}:{next(filter(None, tags), '')}"


def stamp(location: str) -> Stamp | None:
    """The file's current stamp, or None if there is no such file."""
    if is_url(location):
        with remote(location) as (system, path), contextlib.suppress(FileNotFoundError):
            return remote_stamp(system.info(path))
        return None
    try:
        status = os.stat(location)
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def joint_stamp(stamps: Iterable[Stamp | None]) -> Stamp | None:
    """Combine several files' stamps into one, skipping missing files."""
    return "+".join(filter(None, stamps)) or None


def size_of(known: Stamp | None) -> int:
    return int(known.partition(":")[0]) if known else 0


def list_remote(url: str) -> dict[str, Stamp]:
    """Every file at or below `url`, by its URL."""
    with remote(url) as (system, path):
        found = system.find(path, detail=True)
    return {url + name.removeprefix(path): remote_stamp(details) for name, details in found.items()}


@contextlib.contextmanager
def local_copy(location: str) -> Iterator[str]:
    """Yield a local path for `location`, downloading it if it is a URL."""
    if not is_url(location):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="voxcli-") as folder:
        copy = os.path.join(folder, posixpath.basename(location))
        with remote(location) as (system, path):
            system.get_file(path, copy)
        yield copy


@contextlib.contextmanager
def opened(url: str, block_bytes: int) -> Iterator[IO[bytes]]:
    """A remote file, of which only the blocks that are read are fetched."""
    with remote(url) as (system, path):
        file = system.open(path, "rb", block_size=block_bytes)
    with file:
        yield file


def add_suffix(location: str, suffix: str) -> None:
    if not is_url(location):
        os.replace(location, location + suffix)
        return
    with remote(location, OutputError) as (system, path):
        system.mv(path, path + suffix)


def upload(file: str, url: str) -> None:
    with remote(url, OutputError) as (system, path):
        if url.partition("://")[0] in _OBJECT_STORES:
            system.put_file(file, path)
            return
        folder = posixpath.dirname(path)
        temporary = posixpath.join(folder, f".voxcli-{os.urandom(8).hex()}.tmp")
        system.makedirs(folder, exist_ok=True)
        system.put_file(file, temporary)
        system.mv(temporary, path)
