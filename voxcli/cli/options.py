"""Flags from the table of options. Those not given are None, so that a preset or config can fill them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import click

from voxcli.cli.reports import remember, warn_of_flag
from voxcli.options.reductions import NAMES
from voxcli.options.table import GROUPS, OPTIONS, Option
from voxcli.options.values import FLAG
from voxcli.warning import UsageWarning

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Existence is left to the readers: a missing file is bad data (status 1), not bad usage.
FILE = click.Path(allow_dash=True, readable=False)


def _complete(name: str, ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from voxcli import backends
    from voxcli.settings.presets import presets

    words = NAMES if name == "reduce" else presets() if name == "preset" else ["auto", *backends.names()]
    return [one for one in words if one.startswith(typed)]


def choice(values: tuple[str, ...]) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def _joined(
    option: Option,
    join: Callable[[Sequence[Any]], Any],
    ctx: click.Context,
    param: click.Parameter,
    given: Any,
) -> Any:
    """The values of a flag that adds up. A field that gets two values can keep only one."""
    named = collections.Counter(field for value in given if isinstance(value, dict) for field in value)
    for field in (field for field, count in named.items() if count > 1):
        cause = f"{option.flag} names {field} more than once, and only the last one is used"
        warn_of_flag(ctx, UsageWarning("repeated", cause))
    return join(given) if given else None


def flag(option: Option, **changes: Any) -> Decorator:
    kind, shown = option.kind, f" Default: {option.default}." * isinstance(option.default, str)
    settings: dict[str, Any] = {"help": f"{option.help}{shown}", "metavar": option.metavar}
    if kind is FLAG:
        settings.update(is_flag=True, default=None)
    elif option.file or option.metavar == "FILE":
        settings.update(type=FILE)
    else:
        settings.update(type=choice(kind.choices) if kind.choices else kind.parse)
    if kind.choices:  # in the text, where a long list can wrap
        settings.update(
            metavar="NAME",
            help=f"{option.help[:-1] if option.help else ''}: {', '.join(kind.choices)}.{shown}",
        )
    if join := kind.join:
        settings.update(multiple=True, callback=functools.partial(_joined, option, join))
    if option.name in ("preset", "backend", "reduce"):
        settings.update(shell_complete=functools.partial(_complete, option.name))
    return click.option(option.flag, option.name, **settings | changes)


def flags_of(*operations: str, without: Collection[str] = ()) -> Decorator:
    """The flags that any of the operations takes. `without` names options, or headings of the table."""
    return all_of(
        *(
            flag(option)
            for heading, group in GROUPS.items()
            for option in group
            if option.help and set(operations) & set(option.operations)
            if heading not in without and option.name not in without
        )
    )


def flags(*names: str) -> Decorator:
    return all_of(*(flag(OPTIONS[name]) for name in names))


def all_of(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda done, option: option(done), reversed(options), command)


_for_the_report = functools.partial(click.option, callback=remember, expose_value=False)
quiet_option = _for_the_report("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, callback=remember, help="Replace an existing output."
)


def report_options(overwrite: Decorator | None = None) -> Decorator:
    """A command that writes outputs brings its own --overwrite, which then covers the report too."""
    return all_of(
        _for_the_report("--json", "as_json", is_flag=True, help="Print the report as one JSON object."),
        _for_the_report("--report", type=FILE, metavar="FILE", help="Also save the report, as JSON."),
        quiet_option,
        overwrite or _for_the_report("--overwrite", is_flag=True, help="Replace an existing report."),
    )


boxes_option = click.option(
    "--boxes", type=FILE, metavar="FILE|FOLDER|auto", help="The scans' bounding boxes: labels or detections."
)
