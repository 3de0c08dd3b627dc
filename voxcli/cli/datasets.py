"""What the commands over many files share: their options, and showing progress and failures."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from voxcli.cli import options
from voxcli.cli.messages import print_error

if TYPE_CHECKING:
    from voxcli.settings import Settings

_LINE_SECONDS = 10
_MOST_FAILURES = 20

dataset_options = options.all_of(
    click.argument("inputs", metavar="INPUT...", nargs=-1, type=options.FILE),
    click.option("--files-from", type=options.FILE, help="A file with one input on each line; - is stdin."),
    click.option(
        "-j", "--jobs", type=click.IntRange(1, 1024), help="Worker processes. Default: the available cores."
    ),
)


def named_inputs(inputs: Sequence[str], files_from: str | None) -> list[str]:
    from voxcli.batch.inputs import read_list

    return [*inputs, *(read_list(files_from) if files_from else ())]


def count_workers(jobs: int | None, files: int) -> int:
    from voxcli.machine import available_cores

    return max(1, min(jobs or available_cores(), files))


def for_one_of(workers: int, settings: Settings) -> Settings:
    """The settings with one worker's share of the cores."""
    from voxcli.machine import available_cores

    return with_threads(max(1, available_cores() // workers), settings)


def with_threads(default: int, settings: Settings) -> Settings:
    request = dataclasses.replace(settings.request, threads=settings.request.threads or default)
    return dataclasses.replace(settings, request=request)


@contextlib.contextmanager
def file_progress(total: int) -> Iterator[Callable[[int], None]]:
    """On stderr: a bar on a terminal, and otherwise a plain line now and then."""
    start = printed = time.monotonic()
    done = 0

    def rate_and_time_left(more: int) -> str:
        nonlocal done
        done += more
        rate = done / max(time.monotonic() - start, 1e-3)
        minutes, seconds = divmod(round((total - done) / rate), 60)
        return f"{rate:,.1f} files/s, {minutes // 60}:{minutes % 60:02}:{seconds:02} left"

    def print_line(more: int) -> None:
        nonlocal printed
        text = rate_and_time_left(more)
        if done in (more, total) or time.monotonic() - printed > _LINE_SECONDS:
            printed = time.monotonic()
            click.echo(f"{done:,} of {total:,} files, {text}", err=True)

    if not sys.stderr.isatty():
        yield print_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda more: bar.update(task, advance=more, description=rate_and_time_left(more))


def print_failures(failures: Sequence[Mapping[str, Any]]) -> None:
    for failure in failures[:_MOST_FAILURES]:
        source, error = failure["input"], failure["error"]
        print_error(error if source in error else f"{source}: {error}")
    if len(failures) > _MOST_FAILURES:
        print_error(f"{len(failures) - _MOST_FAILURES:,} more files failed; --json lists them all")
