"""Choosing the rule that reduces each field's values within a voxel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxcli.cloud import XYZ
from voxcli.errors import UsageError
from voxcli.options.reductions import OUTSIDE_THE_VALUES
from voxcli.request import Request
from voxcli.support.meanings import (
    COLOUR,
    NORMAL,
    PACKED_COLOURS,
    RETURNS,
    WAVEFORM,
    colour_with_alpha,
    find,
    invalid_flags,
    is_averaged,
    meaning,
    rotations,
)


def with_label_vote(request: Request, label_field: str | None) -> Request:
    """The field that holds the labels is voted on, unless the user gave it another rule."""
    if not label_field or label_field in (request.rules or ()):
        return request
    return request.replace(rules={label_field: "vote", **(request.rules or {})})


def choose_rules(types: Mapping[str, np.dtype[Any]], keep: str, asked: Mapping[str, str]) -> dict[str, str]:
    """Each field's reduction rule.

    Four rules are internal: "center" (the voxel's centre), "unit" (a normalised mean), "linked" (the value of
    a point with the chosen return number) and "point" (the value of the picked point).
    """
    for name, word in asked.items():
        # Writers judge a colour's depth by its values, and would rescale all the channels.
        if word in OUTSIDE_THE_VALUES and meaning(name) in (*COLOUR, "alpha", *PACKED_COLOURS):
            raise UsageError(
                f"the {word} of {name} is not a colour; use another rule, or voxelize --stats {name}:{word}"
            )
    if keep not in ("centroid", "center"):
        return {**dict.fromkeys(types, "point"), **asked}
    rules = {}
    for name, dtype in types.items():
        whole = meaning(name) in WAVEFORM or (dtype.kind == "f" and meaning(name) in PACKED_COLOURS)
        rules[name] = "first" if whole else "mean" if is_averaged(name, dtype.kind) else "vote"
    for quaternion in rotations(types):  # q and -q are the same rotation, so a mean is wrong
        rules.update(dict.fromkeys(quaternion, "first"))
    rules.update(dict.fromkeys(invalid_flags(types), "min"))
    colour = colour_with_alpha(types)
    if colour[3:] and {asked.get(name) for name in colour[:3]} in ({"vote"}, {"first"}):
        rules[colour[3]] = asked[colour[0]]
    if keep == "center":
        rules.update(dict.fromkeys(XYZ, "center"))
    normal = find(types, NORMAL)
    if not asked.keys() & set(normal) and all(types[name].kind == "f" for name in normal):
        rules.update(dict.fromkeys(normal, "unit"))
    if returns := find(types, RETURNS):
        rules[returns[1]] = "linked"
    return {**rules, **asked}
