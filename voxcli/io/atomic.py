"""Atomic writes: a file, or a group of files, appears complete or not at all."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from voxcli.errors import OutputError

PathLike = str | os.PathLike[str]

_FIXES = {
    errno.ENOSPC: "free some space or write to another disk",
    errno.EDQUOT: "free some space or write to another disk",
    errno.EFBIG: "write to a disk that allows larger files",
    errno.EIO: "check the disk or its connection",
    errno.EROFS: "write to another disk",
    errno.ENAMETOOLONG: "choose a shorter name",
}


class _Draft(NamedTuple):
    path: PathLike  # as the user gave it
    temporary: str
    overwrite: bool


_DRAFTS: contextvars.ContextVar[list[_Draft] | None] = contextvars.ContextVar("drafts", default=None)


def check_output(path: PathLike, overwrite: bool, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse an output that cannot or must not be written, before any work is spent on it."""
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise OutputError(f"{path}: is a folder or a device; name a file to write")
        if any(os.path.exists(source) and os.path.samefile(source, path) for source in inputs):
            raise OutputError(f"{path}: is also an input; write to another name")
        if not overwrite:
            raise _exists(path)
    if not os.path.isdir(folder := _folder(path)):
        raise OutputError(f"{path}: the folder {os.path.realpath(folder)} does not exist; create it first")
    if not os.access(folder, os.W_OK):
        raise OutputError(
            f"{path}: the folder {os.path.realpath(folder)} is not writable; write somewhere else"
        )


def _target(path: PathLike) -> str:
    """The file to write: a link's target, or else `path` itself, since resolving every path is slow."""
    return os.path.realpath(path) if os.path.islink(path) else os.fspath(path)


def _folder(path: PathLike) -> str:
    return os.path.dirname(_target(path)) or os.curdir


def _exists(path: PathLike) -> OutputError:
    return OutputError(f"{path}: exists already and was left alone; give --overwrite to replace it")


def write_error(path: PathLike, error: OSError) -> OutputError:
    fix = _FIXES.get(error.errno or 0, "check the folder and its permissions")
    return OutputError(f"{path}: could not be written ({error.strerror or error}); {fix}")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns the system's errors into one that names `path` and the fix."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise write_error(path, error) from error


@contextlib.contextmanager
def together() -> Iterator[list[_Draft]]:
    """Publish all files written in the block when it ends, or none of them if it raises."""
    if (outer := _DRAFTS.get()) is not None:
        yield outer
        return
    drafts: list[_Draft] = []
    token = _DRAFTS.set(drafts)
    try:
        yield drafts
        _publish(drafts)
    finally:
        _DRAFTS.reset(token)
        for draft in drafts:
            _remove(draft.temporary)


@contextlib.contextmanager
def atomic_write(path: PathLike, overwrite: bool, scratch: str | None = None) -> Iterator[BinaryIO]:
    """A seekable file that takes the name `path` only if the block ends without an error.

    Until then it lies in `scratch`, a folder on the same disk, or else beside `path`.
    """
    check_output(path, overwrite)
    draft = _Draft(path, _hidden_name(scratch or _folder(path)), overwrite)
    with together() as drafts:
        try:
            with writing(path), open(draft.temporary, "x+b") as file:
                _inherit_access(draft)
                yield file
            drafts.append(draft)
        except BaseException:
            _remove(draft.temporary)
            raise


def adopt(finished: str, path: PathLike) -> None:
    """Give the name `path` to a finished file, which is copied only if it lies on another disk."""
    with together() as drafts:
        drafts.append(_Draft(path, finished, overwrite=True))
        _inherit_access(drafts[-1])


def _hidden_name(folder: str) -> str:
    return os.path.join(folder, f".voxcli-{os.urandom(8).hex()}.tmp")


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _inherit_access(draft: _Draft) -> None:
    """Copy the permissions and group of the file being replaced, so that a private file stays private."""
    with contextlib.suppress(OSError):
        old = os.stat(draft.path)
        os.chmod(draft.temporary, stat.S_IMODE(old.st_mode) & 0o777)
        if hasattr(os, "chown"):
            os.chown(draft.temporary, -1, old.st_gid)


def _publish(drafts: Sequence[_Draft]) -> None:
    kept: dict[str, str | None] = {}  # each final path, and the backup of its old file for rolling back
    try:
        for draft in drafts:
            final = _target(draft.path)
            with writing(draft.path):
                if (exists := os.path.exists(final)) and not draft.overwrite:  # another run finished first
                    raise _exists(draft.path)
                if len(drafts) > 1:
                    old = kept[final] = _hidden_name(os.path.dirname(final)) if exists else None
                    if old:
                        _back_up(final, old)
                _move(draft.temporary, final)
    except BaseException:
        for final, old in kept.items():
            with contextlib.suppress(OSError):
                os.replace(old, final) if old else os.unlink(final)
        raise
    finally:
        for old in filter(None, kept.values()):
            _remove(old)


def _move(temporary: str, final: str) -> None:
    try:
        os.replace(temporary, final)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        import shutil

        copy = _hidden_name(os.path.dirname(final))
        try:
            os.replace(shutil.copy(temporary, copy), final)
        finally:
            _remove(copy)


def _back_up(path: str, name: str) -> None:
    try:
        os.link(path, name)
    except OSError:  # a file system with no hard links
        os.rename(path, name)
