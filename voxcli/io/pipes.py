"""Copies of piped inputs, which can then be measured and read more than once."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from voxcli.io.atomic import writing
from voxcli.io.formats import input_format
from voxcli.io.reading import Reading
from voxcli.io.source import named_temporary_file, standard_input, unreadable


@contextlib.contextmanager
def copied(pipes: Sequence[str], reading: Reading, folder: str | None) -> Iterator[Reading]:
    """`reading` with a temporary copy, in `folder`, of each of the `pipes`."""
    copies: dict[str, IO[bytes]] = {}
    with contextlib.ExitStack() as stack:
        for path in dict.fromkeys(pipes):
            # The libraries behind the formats that do not stream open a file by its name.
            entry = input_format(path, reading.format)
            is_opened_by_name = entry.reader == "e57" or not entry.streams
            try:
                pipe = standard_input() if path == "-" else stack.enter_context(open(path, "rb"))
            except OSError as error:
                raise unreadable(path, error) from error
            with writing(f"a copy of the piped input in {folder or tempfile.gettempdir()}"):
                copy = copies[path] = (
                    named_temporary_file(stack, folder)
                    if is_opened_by_name
                    else tempfile.TemporaryFile(prefix=".voxcli-", dir=folder)  # noqa: SIM115
                )
                stack.callback(discard, copy)
                shutil.copyfileobj(pipe, copy)
                copy.flush()
        yield dataclasses.replace(reading, copies=copies)


def discard(file: IO[bytes]) -> None:
    """Close a temporary file, ignoring errors: on a full disk, flushing its last bytes fails again."""
    with contextlib.suppress(OSError):
        file.close()
