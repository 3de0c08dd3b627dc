"""Warnings about points that are used although their file flags them as withheld or invalid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from voxcli.cloud import Cloud, Columns
from voxcli.request import Request
from voxcli.support.arrays import library
from voxcli.support.meanings import find, invalid_flags


def count_flagged(cloud: Cloud) -> Counter[str]:
    """The number of points that have each withheld or invalid flag set."""
    if isinstance(cloud.fields, Columns):  # a plain table of floats, which is the case that must be fast
        return Counter()
    flags = {
        name: cloud.fields[name] for name in (*find(cloud.names, ["withheld"]), *invalid_flags(cloud.names))
    }
    return Counter({name: int(library(values).count_nonzero(values)) for name, values in flags.items()})


def flag_warnings(
    cloud: Cloud, counts: Counter[str], request: Request, unguarded: Collection[str]
) -> tuple[str, ...]:
    """A warning for each flag that is set on some points and that `--where` does not mention.

    `unguarded` names the fields that are reduced without regard to their invalid flags.
    """
    warnings = []
    for flag, count in counts.items():
        if not count or flag.casefold() in (request.where or "").casefold():
            continue
        voided = invalid_flags(cloud.names).get(flag)
        if voided is None:
            what = "are marked as withheld, which means deleted"
        elif used := [name for name in voided if name in unguarded]:
            what = f"have no valid {', '.join(used)}"
        else:
            continue
        name = flag if flag.isidentifier() else f"'\"{flag}\"'"
        warnings.append(f"{cloud.source}: {count:,} points {what}, yet count; --where {name}==0 drops them")
    return tuple(warnings)
