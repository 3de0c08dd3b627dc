"""Lists of numbers that are typed with spaces, as in `--voxel-size 0.1 0.1 0.2`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

import click

# With no leading zero, since 00 is what a sequence's folder is called.
_NUMBER = re.compile(r"[-+]?(inf|((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?),?", re.IGNORECASE)


def with_lists_joined(words: Sequence[str], options: Sequence[click.Parameter]) -> list[str]:
    """For the flags whose help shows a list of a fixed length, such as X,Y,Z.

    A number that is also the name of a file or a folder stays an input.
    """
    lengths = {
        flag: option.metavar.count(",") + 1
        for option in options
        if option.metavar and "," in option.metavar and "..." not in option.metavar
        for flag in option.opts
    }
    joined, rest = [], list(reversed(words))
    while rest and rest[-1] != "--":
        word = rest.pop()
        flag, equals, value = word.partition("=")
        if flag in lengths and (equals or rest):
            values = [(value if equals else rest.pop()).rstrip(",")]
            while rest and values[0].count(",") + len(values) < lengths[flag] and _is_number(rest[-1]):
                values.append(rest.pop().rstrip(","))
            word = f"{flag}={','.join(values)}"
        joined.append(word)
    return [*joined, *reversed(rest)]


def _is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None and not os.path.exists(word)
