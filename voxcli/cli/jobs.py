"""What the commands of the three operations share: from the flags to a finished job."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from voxcli.cli import options
from voxcli.cli.command import started
from voxcli.cli.progress import stream_progress
from voxcli.errors import NoVoxelSize
from voxcli.support.timing import Timer

if TYPE_CHECKING:
    from voxcli.operations.base import Operation
    from voxcli.operations.driver import Finished
    from voxcli.settings.values import Settings
    from voxcli.sources.sample import Sample

inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=options.FILE)


class PreparedJob(NamedTuple):
    operation: Operation[Any]
    sample: Sample
    settings: Settings
    timer: Timer

    def run(
        self, output: str | None, overwrite: bool, unit: str = "point", with_result: bool = False
    ) -> Finished:
        """`unit` is what its progress is counted in."""
        from voxcli.operations.driver import run
        from voxcli.support.machine import peak_memory

        with stream_progress(unit) as progress:
            finished = run(
                self.operation,
                self.sample,
                self.settings,
                output,
                overwrite=overwrite,
                timer=self.timer,
                progress=progress,
                with_result=with_result,
            )
        finished.report["peak_memory_bytes"] = peak_memory()
        return finished


@contextlib.contextmanager
def suggesting_a_size(inputs: Sequence[str], flags: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except NoVoxelSize as error:
        from voxcli.tools.info.sizes import size_advice

        raise NoVoxelSize(f"{error}. {size_advice(inputs, flags)}") from None


def prepare_job(name: str, inputs: Sequence[str], flags: Mapping[str, Any]) -> PreparedJob:
    from voxcli.operations.base import operation_named
    from voxcli.settings.resolve import resolve
    from voxcli.sources.samples import find_sample

    timer, operation = Timer(started()), operation_named(name)
    with suggesting_a_size(inputs, flags):
        settings = resolve(flags, name)
    timer.lap("startup")
    sample = find_sample(inputs, settings)
    timer.lap("read")
    return PreparedJob(operation, sample, settings, timer)
