"""What the commands over many files share: their options, and showing progress and failures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_error
from voxcli.cli.progress import file_progress as file_progress

_MOST_FAILURES = 20

input_options = options.all_of(
    click.argument("inputs", metavar="INPUT...", nargs=-1, type=options.FILE),
    click.option("--files-from", type=options.FILE, help="A file with one input on each line; - is stdin."),
)
dataset_options = options.all_of(
    input_options,
    click.option(
        "-j", "--jobs", type=click.IntRange(1, 1024), help="Worker processes. Default: the available cores."
    ),
)


def named_inputs(inputs: Sequence[str], files_from: str | None) -> list[str]:
    from voxcli.batch.dataset import read_list

    return [*inputs, *(read_list(files_from) if files_from else ())]


def print_failures(failures: Sequence[Mapping[str, Any]]) -> None:
    for failure in failures[:_MOST_FAILURES]:
        source, error = failure["input"], failure["error"]
        print_error(error if source in error else f"{source}: {error}")
    if len(failures) > _MOST_FAILURES:
        print_error(f"{len(failures) - _MOST_FAILURES:,} more files failed; --json lists them all")
