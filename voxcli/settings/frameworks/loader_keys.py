"""Sorts the keys of a config's loader into those that are known, those that are refused, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from voxcli.errors import DataError
from voxcli.support.words import listed

_MOST_NAMED = 20


class Change(NamedTuple):
    """What a key does to the points, where voxcli cannot do the same."""

    effect: str
    idle_at: Any = None  # the value at which it does nothing, if that is not a false one


class Doubt(NamedTuple):
    """A sign that the loader is not the framework's own, so that the model may get other arrays."""

    key: str | None  # that `--ignore-key` can rule out
    cause: str
    fix: str


class Keys(NamedTuple):
    """The keys of one part of a config."""

    known: str  # separated by spaces: each is applied, or leaves a test-time scan as it is
    refused: Mapping[str, Change] = {}


@dataclass
class Findings:
    refused: dict[str, str] = field(default_factory=dict)  # each key's effect
    unknown: list[tuple[str, str]] = field(default_factory=list)  # each key, and it with its place
    doubts: list[Doubt] = field(default_factory=list)

    def sort(self, part: Any, keys: Keys, place: str) -> None:
        """Note the keys of `part`, which the config calls `place`. Only a mapping has any."""
        known = keys.known.split()
        for key, value in part.items() if isinstance(part, dict) else ():
            if (change := keys.refused.get(key)) is None:
                self.unknown += [] if key in known else [(str(key), f"{key} in {place}")]
            elif value is not None and (value if change.idle_at is None else value != change.idle_at):
                self.refused[key] = change.effect

    def refusal(self) -> str | None:
        return listed([f"{key} ({effect})" for key, effect in self.refused.items()]) or None

    def require_none(self, source: str, ignored: Collection[str]) -> None:
        """Raises `DataError` for the unknown keys and the doubts, unless the user has ruled them out."""
        if unknown := [one for one in dict.fromkeys(self.unknown) if one[0] not in ignored]:
            import shlex

            keys, places = zip(*unknown[:_MOST_NAMED], strict=True)
            rest = len(unknown) - _MOST_NAMED
            names = listed([*places, *([f"{rest:,} more"] if rest > 0 else [])])
            they = "it changes" if len(unknown) == 1 else "they change"
            raise DataError(
                f"{source}: voxcli does not know {names}, so the arrays may not be the model's; if its code "
                f"shows that {they} no point and no cell, give --ignore-key "
                f"{shlex.quote(','.join(dict.fromkeys(keys)))}"
            )
        for doubt in self.doubts:
            if doubt.key not in ignored:
                raise DataError(f"{source}: {doubt.cause}; {doubt.fix}")
