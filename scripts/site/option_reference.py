"""The option reference, as Markdown, from the commands' own help.

Most options belong to several commands. Each of those is described once, with the commands that take it.
"""

import inspect
import re
import textwrap

import click

from voxcli.cli.app import cli
from voxcli.options.table import GROUPS, OPTIONS

SHARED = {option.flag for option in OPTIONS.values()}


def contexts(parent):
    for name in parent.command.list_commands(parent):
        context = click.Context(parent.command.get_command(parent, name), parent, info_name=name)
        yield context
        if isinstance(context.command, click.Group):
            yield from contexts(context)


def prose(text):
    """A help text is plain, so mark its flags as code, and escape what Markdown would take for its own."""
    pieces = re.split(r"((?<![\w-])(?:--[a-z][\w-]*|-[a-z]\b))", " ".join(text.split()))
    return "".join(
        f"`{piece}`" if number % 2 else re.sub(r"([*\[\]_])", r"\\\1", piece).replace("<", "&lt;")
        for number, piece in enumerate(pieces)
    )


def records(context):
    """By each option's flag, how it is written and what it does."""
    return {
        max(option.opts, key=len): record
        for option in context.command.params
        if isinstance(option, click.Option) and (record := option.get_help_record(context))
    }


def definition(record, note=""):
    return f"`{record[0]}`\n:   {prose(record[1])}{note}"


def anchor(heading):
    return heading.lower().replace(" ", "-") + "-options"


def command_section(context):
    command, own = context.command, records(context)
    yield f"### {context.command_path}"
    yield f"```text\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        if paragraph.startswith("\b"):  # the examples, under their title
            examples = textwrap.dedent(paragraph.split("\n", 2)[2])
            yield f"```bash\n{examples}\n```"
        else:
            yield prose(paragraph)
    yield from (definition(record) for flag, record in own.items() if flag not in SHARED)
    groups = [heading for heading, group in GROUPS.items() if any(one.flag in own for one in group)]
    if groups:
        yield f"It also takes options from: {', '.join(f'[{one}](#{anchor(one)})' for one in groups)}."


def shared_section(heading, by_command):
    yield f"### {heading} {{#{anchor(heading)}}}"
    for option in GROUPS[heading]:
        takers = {name: own[option.flag] for name, own in by_command.items() if option.flag in own}
        if takers:
            first = next(iter(takers.values()))
            names = (
                name if record[1] == first[1] else f"{name} ({prose(record[1]).rstrip('.')})"
                for name, record in takers.items()
            )
            yield definition(first, f"<br><small>In {', '.join(names)}</small>")


def markdown():
    commands = list(contexts(click.Context(cli, info_name="voxcli", **cli.context_settings)))
    by_command = {one.command_path.removeprefix("voxcli "): records(one) for one in commands}
    blocks = ["## Commands", *(block for one in commands for block in command_section(one))]
    blocks += ["## Shared options", *(block for one in GROUPS for block in shared_section(one, by_command))]
    return "\n\n".join(blocks) + "\n"
