"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from voxcli.errors import OutputError

PathLike = str | os.PathLike[str]

_FIXES = {
    errno.ENOSPC: "free some space or write to another disk",
    errno.EDQUOT: "free some space or write to another disk",
    errno.EFBIG: "write to a disk that allows larger files",
}


def check_output(path: PathLike, overwrite: bool, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse an output that cannot or must not be written, before any work is spent on it."""
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise OutputError(f"{path}: is a folder or a device; name a file to write")
        if any(os.path.exists(source) and os.path.samefile(source, path) for source in inputs):
            raise OutputError(f"{path}: is also an input; write to another name")
        if not overwrite:
            raise _exists(path)
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise OutputError(f"{path}: the folder {folder} does not exist; create it first")
    if not os.access(folder, os.W_OK):
        raise OutputError(f"{path}: the folder {folder} is not writable; write somewhere else")


def _exists(path: PathLike) -> OutputError:
    return OutputError(f"{path}: exists already and was left alone; give --overwrite to replace it")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns the system's errors into one that names `path` and the fix."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        fix = _FIXES.get(error.errno or 0, "check the folder and its permissions")
        raise OutputError(f"{path}: could not be written ({error.strerror or error}); {fix}") from error


@contextlib.contextmanager
def atomic_write(path: PathLike, overwrite: bool, scratch: str | None = None) -> Iterator[BinaryIO]:
    """A seekable file that takes the name `path` only if the block ends without an error.

    Until then it lies in `scratch`, a folder on the same disk, or else beside `path`.
    """
    check_output(path, overwrite)
    final = os.path.realpath(path)
    temporary = os.path.join(scratch or os.path.dirname(final), f".voxcli-{os.urandom(8).hex()}.tmp")
    try:
        with writing(path):
            with open(temporary, "x+b") as file:
                yield file
            if not overwrite and os.path.exists(final):  # another run finished first
                raise _exists(path)
            os.replace(temporary, final)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
