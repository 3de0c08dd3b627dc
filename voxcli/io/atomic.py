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


class Draft(NamedTuple):
    """A file that is written, and has yet to take its name."""

    path: PathLike  # as the user gave it
    temporary: str | None  # None: the file of that name is to go
    overwrite: bool
    rival: str | None = None  # another file, to which the one that is to go may belong


_DRAFTS: contextvars.ContextVar[list[Draft] | None] = contextvars.ContextVar("drafts", default=None)
_HELD_IN: contextvars.ContextVar[str | None] = contextvars.ContextVar("held_in", default=None)


def check_output(path: PathLike, overwrite: bool, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse an output that cannot or must not be written, before any work is spent on it."""
    if _HELD_IN.get() is not None:
        return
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
def held_back(folder: str) -> Iterator[list[Draft]]:
    """Files written in the block stay in `folder`, a private one, for the caller to check and `adopt`."""
    drafts: list[Draft] = []
    tokens = _DRAFTS.set(drafts), _HELD_IN.set(folder)
    try:
        yield drafts
    except BaseException:
        for draft in drafts:
            _remove(draft.temporary)
        raise
    finally:
        _DRAFTS.reset(tokens[0])
        _HELD_IN.reset(tokens[1])


def scratch_for(path: PathLike) -> str:
    """Where the temporary files go that lead to `path`. The system's own folder may be memory in disguise."""
    return _HELD_IN.get() or os.path.dirname(os.path.realpath(path))


@contextlib.contextmanager
def together() -> Iterator[list[Draft]]:
    """Publish all files written in the block when it ends, or none of them if it raises."""
    if (outer := _DRAFTS.get()) is not None:
        yield outer
        return
    drafts: list[Draft] = []
    token = _DRAFTS.set(drafts)
    try:
        yield drafts
        _publish(drafts)
    except BaseException:
        for draft in drafts:
            _remove(draft.temporary)
        raise
    finally:
        _DRAFTS.reset(token)


@contextlib.contextmanager
def atomic_write(path: PathLike, overwrite: bool, scratch: str | None = None) -> Iterator[BinaryIO]:
    """A seekable file that takes the name `path` only if the block ends without an error.

    Until then it lies in `scratch`, a folder on the same disk, or else beside `path`.
    """
    check_output(path, overwrite)
    held_in = _HELD_IN.get()
    temporary = _hidden_name(scratch or held_in or _folder(path))
    with together() as drafts:
        try:
            with writing(path), open(temporary, "x+b") as file:
                if held_in is None:  # or else `adopt` does it
                    _inherit_access(path, temporary)
                yield file
            drafts.append(Draft(path, temporary, overwrite))
        except BaseException:
            _remove(temporary)
            raise


def discard(path: str, rival: str | None = None) -> None:
    """Removes a file that would be stale beside those written `together` with it, unless it is one of them.

    If it is there and may as well belong to the file `rival`, nothing is written.
    """
    with together() as drafts:
        drafts.append(Draft(path, None, True, rival))


def adopt(finished: str, path: PathLike) -> None:
    """Give the name `path` to a finished file, which is copied only if it lies on another disk."""
    with together() as drafts:
        drafts.append(Draft(path, finished, overwrite=True))
        _inherit_access(path, finished)


def _hidden_name(folder: str) -> str:
    return os.path.join(folder, f".voxcli-{os.urandom(8).hex()}.tmp")


def _remove(path: str | None) -> None:
    if path is not None:
        with contextlib.suppress(OSError):
            os.unlink(path)


def _inherit_access(path: PathLike, temporary: str) -> None:
    """Copy the permissions and group of the file being replaced, so that a private file stays private."""
    with contextlib.suppress(OSError):
        old = os.stat(path)
        os.chmod(temporary, stat.S_IMODE(old.st_mode) & 0o777)
        if hasattr(os, "chown"):
            os.chown(temporary, -1, old.st_gid)


def _with_effect(drafts: Sequence[Draft]) -> list[Draft]:
    """Without the removals of files that are not there, or that are written anew."""
    written = [draft for draft in drafts if draft.temporary]
    names = {os.fspath(draft.path) for draft in written}
    stale = [draft for draft in drafts if os.fspath(draft.path) not in names and os.path.isfile(draft.path)]
    for draft in stale:
        if draft.rival:
            raise OutputError(
                f"{draft.path}: would not match the new file, but may belong to {draft.rival}; remove it, or "
                "write under another name"
            )
    return written + stale


def _publish(drafts: Sequence[Draft]) -> None:
    drafts = _with_effect(drafts)
    kept: dict[str, str | None] = {}  # each final path, and the backup of its old file for rolling back
    try:
        for draft in drafts:
            final = _target(draft.path) if draft.temporary else os.fspath(draft.path)
            with writing(draft.path):
                if (exists := os.path.exists(final)) and not draft.overwrite:  # another run finished first
                    raise _exists(draft.path)
                if len(drafts) > 1:
                    old = kept[final] = _hidden_name(os.path.dirname(final)) if exists else None
                    if old:
                        _back_up(final, old)
                if draft.temporary:
                    _move(draft.temporary, final)
                elif os.path.lexists(final):  # the backup may have moved it
                    os.unlink(final)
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
            _remove(temporary)
        finally:
            _remove(copy)


def _back_up(path: str, name: str) -> None:
    try:
        os.link(path, name)
    except OSError:  # a file system with no hard links
        os.rename(path, name)
