"""For a survey: what a grid does to a dataset's objects, by class."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterable
from typing import Any

from voxcli.operations.voxelize.objects import Object

_NO_POINTS = "no points"


class ObjectTally:
    def __init__(self) -> None:
        # By class: how many objects got each number of voxels, or none for each cause.
        self._outcomes: dict[str, collections.Counter[int | str]] = collections.defaultdict(
            collections.Counter
        )

    @classmethod
    def of(cls, objects: Iterable[Object]) -> ObjectTally:
        tally = cls()
        for one in objects:
            tally._outcomes[one.name][one.voxels or one.cause or _NO_POINTS] += 1
        return tally

    def add(self, other: ObjectTally) -> None:
        for name, outcomes in other._outcomes.items():
            self._outcomes[name].update(outcomes)

    def described(self) -> dict[str, Any]:
        return {name: _describe(self._outcomes[name]) for name in sorted(self._outcomes)}


def _describe(outcomes: collections.Counter[int | str]) -> dict[str, Any]:
    voxels = [one for one in outcomes.elements() if isinstance(one, int)] or [0]
    causes = {one: count for one, count in outcomes.items() if isinstance(one, str) and one != _NO_POINTS}
    return {
        "boxes": outcomes.total(),
        "without_points": outcomes[_NO_POINTS],
        "without_voxels": sum(causes.values()),
        "causes": dict(sorted(causes.items())),
        "voxels": {"min": min(voxels), "median": statistics.median(voxels), "max": max(voxels)},
    }
