"""Sorts the keys of a config's loader into those that are known, those that are refused, and the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from voxcli.support.words import listed

_MOST_NAMED = 20


class Change(NamedTuple):
    """What a key does to the points, where voxcli cannot do the same."""

    effect: str
    idle_at: Any = None  # the value at which it does nothing, if that is not a false one


class Keys(NamedTuple):
    """The keys of one part of a config."""

    known: str  # separated by spaces: each is applied, or leaves a test-time scan as it is
    refused: Mapping[str, Change] = {}


@dataclass
class Findings:
    refused: dict[str, str] = field(default_factory=dict)  # each key's effect
    unknown: list[str] = field(default_factory=list)  # each key with its place
    doubts: list[str] = field(default_factory=list)  # other signs that the loader is not the framework's

    def sort(self, part: Any, keys: Keys, place: str) -> None:
        """Note the keys of `part`, which the config calls `place`. Only a mapping has any."""
        known = keys.known.split()
        for key, value in part.items() if isinstance(part, dict) else ():
            if (change := keys.refused.get(key)) is None:
                self.unknown += [] if key in known else [f"{key} in {place}"]
            elif value is not None and (value if change.idle_at is None else value != change.idle_at):
                self.refused[key] = change.effect

    def refusal(self) -> str | None:
        return listed([f"{key} ({effect})" for key, effect in self.refused.items()]) or None

    def warnings(self) -> tuple[str, ...]:
        if not (unknown := list(dict.fromkeys(self.unknown))):
            return tuple(self.doubts)
        rest = len(unknown) - _MOST_NAMED
        names = listed([*unknown[:_MOST_NAMED], *([f"{rest:,} more"] if rest > 0 else [])])
        warning = (
            f"voxcli does not know {names}, so the arrays may not be the model's; check in the model's code "
            f"that {'it changes' if len(unknown) == 1 else 'they change'} no point and no cell"
        )
        return (warning, *self.doubts)
