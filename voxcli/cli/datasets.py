"""What the commands over many files share: their options, and showing progress and failures."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_error
from voxcli.cli.progress import file_progress as file_progress
from voxcli.support.words import counted, some_of

_MOST_FAILURES = 20

input_options = options.all_of(
    click.argument("inputs", metavar="INPUT...", nargs=-1, type=options.FILE),
    click.option("--files-from", type=options.FILE, help="A file with one input on each line; - is stdin."),
)
dataset_options = options.all_of(
    input_options,
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Worker processes. Default: the available cores.",
    ),
)


def named_inputs(inputs: Sequence[str], files_from: str | None) -> list[str]:
    from voxcli.batch.dataset import read_list

    return [*inputs, *(read_list(files_from) if files_from else ())]


def print_failures(failures: Sequence[Mapping[str, Any]]) -> None:
    """One line for the files whose errors have the same fix, and causes that differ only in numbers."""
    alike: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for failure in failures:
        cause, _, fix = failure["error"].replace(failure["input"], "").partition("; ")
        alike.setdefault((re.sub(r"\d[\d,.]*", "0", cause), fix), []).append(failure)
    groups = list(alike.values())
    for first, *others in groups[:_MOST_FAILURES]:
        source, error = first["input"], first["error"]
        names = some_of([other["input"] for other in others], 3)
        likewise = f" (and likewise {counted(len(others), 'other file')}: {names})" if others else ""
        print_error((error if source in error else f"{source}: {error}") + likewise)
    if unshown := sum(map(len, groups[_MOST_FAILURES:])):
        print_error(f"{counted(unshown, 'more file')} failed; --json lists them all")
