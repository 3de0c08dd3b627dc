"""Lists of numbers that are typed with spaces, as in `--voxel-size 0.1 0.1 0.2`."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence

from voxcli.options.table import OPTIONS

_LENGTHS = {option.flag: option.lengths for option in OPTIONS.values() if option.lengths}
# With no leading zero, since 00 is what a sequence's folder is called.
_NUMBER = re.compile(r"[-+]?(inf|((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?),?", re.IGNORECASE)


def with_lists_joined(words: Sequence[str]) -> list[str]:
    joined, rest = [], list(words)
    while rest and rest[0] != "--":
        word = rest.pop(0)
        flag, equals, value = word.partition("=")
        if flag in _LENGTHS and (equals or rest):
            value = value if equals else rest.pop(0)
            more = _continuation(value, list(itertools.takewhile(_NUMBER.fullmatch, rest)), _LENGTHS[flag])
            word = f"{flag}={','.join(part.rstrip(',') for part in (value, *more)) if more else value}"
            del rest[: len(more)]
        joined.append(word)
    return [*joined, *rest]


def _continuation(value: str, numbers: list[str], lengths: Sequence[int]) -> list[str]:
    """Those of the `numbers` after a flag's `value` that belong to it.

    Once the list is complete, numbers that name files or folders are inputs.
    """
    if re.search(r"[^-+\d.,\seinf]", value, re.IGNORECASE):  # a file's name, or a list in brackets
        return []
    given = len(value.replace(",", " ").split())
    for length in lengths:
        others = numbers[max(length - given, 0) :]
        # If all the numbers make a list too, a folder 0.4 is only some run's output.
        are_like_inputs = given + len(numbers) not in lengths or (
            len(set(others)) == len(others) and all(map(str.isdecimal, others))
        )
        if 0 <= length - given <= len(numbers) and are_like_inputs and all(map(os.path.exists, others)):
            return numbers[: length - given]
    return numbers
