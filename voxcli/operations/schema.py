"""What outputs must share to be used together, and how to make them share it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from voxcli.cloud import XYZ, Cloud, Packed
from voxcli.io.columns import as_typed
from voxcli.support.meanings import COLOUR, meaning
from voxcli.support.words import some_of

_SAMPLE = 256
_ON_A_SCALE = ("intensity", "reflectance", "reflectivity", "remission", *COLOUR)
_FULL_SCALES = (1, 255, 65535)


class Schema(NamedTuple):
    fields: tuple[str, ...]
    # Of intensity and colour, by their meanings: the value of full brightness, which is 1, 255 or 65535.
    scales: tuple[tuple[str, int], ...] = ()

    def to_row(self) -> dict[str, Any]:
        """Its keys in a manifest's row and in a report."""
        return {"fields": list(self.fields), "scales": dict(self.scales)}

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Schema | None:
        """None for a row that has none, as in the manifests of earlier releases."""
        return _shared(tuple(row["fields"]), tuple(row["scales"].items())) if "scales" in row else None


_shared = functools.lru_cache(maxsize=256)(Schema)  # a dataset's rows have few different ones


@functools.lru_cache(maxsize=64)
def _on_a_scale(fields: tuple[str, ...]) -> dict[str, list[str]]:
    """The channels of a colour share one scale."""
    found = collections.defaultdict(list)
    for name in fields:
        if meaning(name) in _ON_A_SCALE:
            found["colour" if meaning(name) in COLOUR else meaning(name)].append(name)
    return found


def scales_of(cloud: Cloud, fields: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    """From a sample of the cloud's values in those `fields`. A few bright points do not count."""
    if not (kinds := _on_a_scale(fields)):
        return ()
    step, scales = len(cloud) // _SAMPLE + 1, []
    if isinstance(cloud.fields, Packed):  # which would unpack all of a field
        cloud, step = cloud.every(step), 1
    for kind, names in kinds.items():
        sizes = np.abs(np.concatenate([cloud[name][::step] for name in names], dtype=np.float64))
        if count := np.count_nonzero(sizes > 0):
            below = (scale for scale in _FULL_SCALES if 10 * np.count_nonzero(sizes > 1.001 * scale) < count)
            scales.append((kind, next(below, _FULL_SCALES[-1])))
    return tuple(scales)


class SchemaGroups:
    """Counts outputs by their schema."""

    def __init__(self) -> None:
        self._counts: collections.Counter[Schema] = collections.Counter()
        self._examples: dict[Schema, str] = {}

    def add(self, schema: Schema | None, name: str) -> None:
        if schema is not None:
            self._counts[schema] += 1
            self._examples[schema] = min(name, self._examples.get(schema, name))

    def merged(self) -> dict[Schema, list[Schema]]:
        """The largest first. A file whose values show no scale, such as an empty one, joins one that has."""
        groups: dict[Schema, list[Schema]] = {}
        for schema in sorted(self._counts, key=lambda one: (-len(one.scales), -self._counts[one], one)):
            fitting = (
                one for one in groups if one.fields == schema.fields and {*schema.scales} <= {*one.scales}
            )
            groups.setdefault(next(fitting, schema), []).append(schema)
        return dict(sorted(groups.items(), key=lambda group: (-self._count(group[1]), group[0])))

    def _count(self, schemas: Iterable[Schema]) -> int:
        return sum(self._counts[schema] for schema in schemas)

    def facts(self) -> list[dict[str, Any]]:
        return [
            {**schema.to_row(), "files": self._count(members), "example": self._examples[schema]}
            for schema, members in self.merged().items()
        ]


def shared_fields(each: Sequence[Sequence[str]]) -> list[str]:
    """The names by which to ask all for the fields that they have in common."""
    spellings = [{meaning(name): name for name in reversed(fields)} for fields in each]
    common = [own for own in dict.fromkeys(map(meaning, each[0])) if all(own in one for one in spellings)]
    return [min((one[own] for one in spellings), key=len) for own in common]


def ways_to_be_alike(groups: Sequence[Mapping[str, Any]], has_features: bool) -> list[str]:
    """For the `facts` of `SchemaGroups`. `has_features` says whether the user's command takes --features."""
    ways, common = [], shared_fields([group["fields"] for group in groups]) if groups else []
    if len({tuple(group["fields"]) for group in groups}) > 1:
        ways.append(
            f"{'give' if has_features else 'voxelize them with'} --features {as_typed(common or XYZ)}"
        )
    kinds = _on_a_scale(tuple(common)) if ways else [kind for group in groups for kind in group["scales"]]
    for kind in dict.fromkeys(kinds):
        having = [group for group in groups if kind in group["scales"]]
        lowest = min((group["scales"][kind] for group in having), default=1)
        for scale in sorted({group["scales"][kind] for group in having} - {lowest}):
            examples = [group["example"] for group in having if group["scales"][kind] == scale]
            factor = f"1/{scale // lowest}"
            factors = ",".join(f"{name}={factor}" for name in (COLOUR if kind == "colour" else (kind,)))
            ways.append(f"run the files like {some_of(examples, 3)} apart, with --scale {factors}")
    return ways
