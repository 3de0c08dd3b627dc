"""Errors, warnings and JSON. None of them needs rich, which is slow to import."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import click

from voxcli.support.words import printable
from voxcli.warning import VoxcliWarning


def print_error(message: str) -> None:
    click.echo(click.style("error: ", fg="red", bold=True) + printable(message), err=True)


def print_warnings(warnings: Iterable[VoxcliWarning]) -> None:
    for warning in warnings:
        click.echo(click.style("warning: ", fg="yellow", bold=True) + printable(warning), err=True)


def to_json(report: Any, indent: int | None = None) -> str:
    return json.dumps(report, allow_nan=False, indent=indent)


def print_json(report: Any) -> None:
    click.echo(to_json(report))
