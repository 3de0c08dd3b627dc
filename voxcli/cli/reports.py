"""Where a command's report goes: to the terminal, to stdout as JSON, to a file, or nowhere."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

import click

from voxcli import __version__
from voxcli.cli.messages import print_json, print_warnings, to_json
from voxcli.errors import OutputError
from voxcli.warning import UsageWarning

_PREFIX, _WARNINGS = "voxcli.", "voxcli.warnings"
_START_OF_A_REPORT = rb'\{\s*"version": "[^"]*",\s*"date": "[^"]*",\s*"machine"'


def remember(ctx: click.Context, option: click.Parameter, value: Any) -> Any:
    """The callback of the options that are for this module, so that no command has to pass them on."""
    ctx.meta[f"{_PREFIX}{option.name}"] = value
    return value


def _given(name: str) -> Any:
    return click.get_current_context().meta.get(_PREFIX + name)


def is_quiet() -> bool:
    return bool(_given("quiet"))


def wants_json() -> bool:
    """On stdout or in a file."""
    return bool(_given("as_json")) or _given("report") is not None


def warn_of_flag(ctx: click.Context, warning: UsageWarning) -> None:
    ctx.meta.setdefault(_WARNINGS, []).append(warning)


def take_flag_warnings() -> list[UsageWarning]:
    """The warnings about the current command's flags. They are given out once."""
    return click.get_current_context().meta.pop(_WARNINGS, [])


def check_report_file(ctx: click.Context) -> None:
    """Refuse a `--report` that could not be written, before the work that it would describe."""
    if (path := _given("report")) is None:
        return
    from voxcli.io.atomic import check_output

    if path in ("", "-"):
        raise OutputError("--report needs the name of a file; --json prints the report")
    target = os.path.realpath(path)
    files = (ctx.params.get(one.name or "") for one in ctx.command.params if isinstance(one.type, click.Path))
    if any(isinstance(file, str) and os.path.realpath(file) == target for file in files):
        raise OutputError(f"{path}: is also an input or an output; give --report another name")
    _require_replaceable(path)
    folder = ctx.params["output"] if ctx.command.name == "batch" and not ctx.params["dry_run"] else None
    if folder is None or os.path.exists(folder) or os.path.realpath(folder) != os.path.dirname(target):
        check_output(path, overwrite=True)  # unless it goes into the folder that the batch will make


def _require_replaceable(path: str) -> None:
    """A job reads and writes more files than its flags name, so only a report or an empty file may go."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        if (start := file.read(200)) and not re.match(_START_OF_A_REPORT, start):
            raise OutputError(f"{path}: exists and is not a report of voxcli's; give --report another name")
    if not _given("overwrite"):
        raise OutputError(
            f"{path}: exists already and was left alone; give --report another name, or --overwrite"
        )


def show(
    report: dict[str, Any], print_report: Callable[[dict[str, Any]], None], is_timed: bool = False
) -> None:
    """The report's warnings on stderr, and then the report.

    One that is saved or `is_timed` says when and where it was made. The others are the same on every run.
    """
    warnings = [*take_flag_warnings(), *report.get("warnings", ())]
    print_warnings(warnings)
    report, path = {**report, "warnings": list(map(str, warnings))}, _given("report")
    if path is not None or (is_timed and wants_json()):
        report = _circumstances() | report
    if path is not None:
        from voxcli.io.atomic import atomic_write

        _require_replaceable(path)
        with atomic_write(path, _given("overwrite")) as file:
            file.write(f"{to_json(report, indent=2)}\n".encode())
    if _given("as_json"):
        print_json(report)
    elif not is_quiet():
        print_report(report)


def _circumstances() -> dict[str, Any]:
    import datetime

    from voxcli.support.machine import describe_machine

    now = datetime.datetime.now(datetime.timezone.utc)
    return {"version": __version__, "date": f"{now:%Y-%m-%dT%H:%M:%SZ}", "machine": describe_machine()}
