"""What every subcommand shares: a short and a long help, and warnings about repeated flags."""

from __future__ import annotations

import collections
from collections.abc import Collection
from typing import Any

import click

from voxcli.cli.messages import print_warnings
from voxcli.cli.number_lists import with_lists_joined
from voxcli.cli.reports import check_report_file, take_flag_warnings, warn_of_flag
from voxcli.options.table import GROUPS, OPTIONS
from voxcli.warning import UsageWarning

_HEADINGS = {option.flag: heading for heading, group in GROUPS.items() for option in group}
_BY_FLAG = {option.flag: option for option in OPTIONS.values()}
_SHORT_HELP = "voxcli.short_help"


class Command(click.Command):
    """`-h` lists the `everyday` options, by their names and in that order. With none named, it lists all."""

    def __init__(self, *arguments: Any, everyday: Collection[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._everyday = everyday

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_SHORT_HELP] = "-h" in args and "--help" not in args
        args = with_lists_joined(args)
        try:
            given = collections.Counter(self.make_parser(ctx).parse_args(list(args))[2])
        except click.NoSuchOption as error:
            if (other := _BY_FLAG.get(error.option_name)) is None:
                raise
            cause = f"{other.flag} is an option of {other.operations[0]}, not of {self.name}"
            raise click.NoSuchOption(other.flag, f"{cause}; leave it out", ctx=ctx) from None
        for option, count in given.items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                cause = f"{max(option.opts, key=len)} is given {count} times, and only the last one is used"
                warn_of_flag(ctx, UsageWarning("repeated", cause))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        check_report_file(ctx)
        status = super().invoke(ctx)
        print_warnings(take_flag_warnings())  # unless the command has put them in a report
        return status

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {one: record for one in self.get_params(ctx) if (record := one.get_help_record(ctx))}
        if ctx.meta.get(_SHORT_HELP) and self._everyday:
            by_name = {one.name: record for one, record in records.items()}
            with formatter.section("Everyday options"):
                formatter.write_dl([by_name[name] for name in self._everyday], col_max=24)
            formatter.write_paragraph()
            formatter.write_text(f"{ctx.command_path} --help lists all {len(records)} options.")
            return
        for heading in ("Options", *GROUPS):
            if rows := [
                row for one, row in records.items() if _HEADINGS.get(one.opts[0], "Options") == heading
            ]:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def started() -> float:
    """The `perf_counter` at which the current command began, which is when Python did."""
    return click.get_current_context().obj
