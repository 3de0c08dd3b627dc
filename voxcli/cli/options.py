"""Flags from the table of options. Those not given are None, so that a preset or config can fill them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from voxcli.options import GROUPS, OPTIONS, Option
from voxcli.options.values import FLAG

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Existence is left to the readers: a missing file is bad data (status 1), not bad usage.
FILE = click.Path(allow_dash=True, readable=False)

_HEADINGS = {option.flag: heading for heading, group in GROUPS.items() for option in group}


class Command(click.Command):
    """Lists its own options first, and then the table's under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [
            (_HEADINGS.get(one.opts[0], "Options"), one.get_help_record(ctx)) for one in self.get_params(ctx)
        ]
        for heading in ("Options", *GROUPS):
            if records := [record for own, record in rows if own == heading and record]:
                with formatter.section(heading):
                    formatter.write_dl(records)


def _complete(name: str, ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from voxcli import backends
    from voxcli.settings.presets import presets

    return [
        one
        for one in (presets() if name == "preset" else ["auto", *backends.names()])
        if one.startswith(typed)
    ]


def choice(values: tuple[str, ...]) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def flag(option: Option, **changes: Any) -> Decorator:
    kind, shown = option.kind, f" Default: {option.default}." * isinstance(option.default, str)
    settings: dict[str, Any] = {"help": f"{option.help}{shown}", "metavar": option.metavar}
    if kind is FLAG:
        settings.update(is_flag=True, default=None)
    elif option.file or option.metavar == "FILE":
        settings.update(type=FILE)
    else:
        settings.update(type=choice(kind.choices) if kind.choices else kind.parse)
    if join := kind.join:
        settings.update(multiple=True, callback=lambda ctx, param, given: join(given) if given else None)
    if option.name in ("preset", "backend"):
        settings.update(shell_complete=functools.partial(_complete, option.name))
    return click.option(option.flag, option.name, **settings | changes)


def flags(*chosen: str, without: Sequence[str] = ()) -> Decorator:
    """Both name headings of the table, or single options. With none chosen, those of voxels."""
    wanted = set(chosen or GROUPS.keys() - {"Downsampling", "Occupancy"})
    options = [
        one
        for name, group in GROUPS.items()
        for one in group
        if {name, one.name} & wanted and name not in without
    ]
    return all_of(*(flag(one) for one in options if one.help and one.name not in without))


def refuse_given(given: dict[str, Any], names: Sequence[str], message: str) -> None:
    """`message` has a place for the flags among `names` that were given."""
    if found := [OPTIONS[name].flag for name in names if given.get(name) is not None]:
        raise click.UsageError(message.replace("{}", ", ".join(found)))


def all_of(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda done, option: option(done), reversed(options), command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
