"""Which rule makes one value of a field's values in a voxel."""

from __future__ import annotations

from collections.abc import Mapping

from voxcli.cloud import XYZ, Cloud
from voxcli.support.meanings import NORMAL, find, is_categorical, is_measured

RETURNS = ("return_number", "number_of_returns")
_WAVEFORM = ("wavepacket_index", "wavepacket_offset", "wavepacket_size", "return_point_wave_location")
_WAVEFORM_FIELDS = (*_WAVEFORM, "x_t", "y_t", "z_t")


def choose_rules(cloud: Cloud, keep: str, overrides: Mapping[str, str]) -> dict[str, str]:
    """Each field's rule. Beside those that users can name, there are center, unit, linked and point."""
    asked = {cloud.resolve(name): rule for name, rule in overrides.items()}
    if keep not in ("centroid", "center"):
        return {**dict.fromkeys(cloud.names, "point"), **asked}
    rules = {}
    for name, values in cloud.part(0, 0).fields.items():
        averaged = is_measured(name) or (values.dtype.kind == "f" and not is_categorical(name))
        rules[name] = "first" if name in _WAVEFORM_FIELDS else "mean" if averaged else "vote"
    if keep == "center":
        rules.update(dict.fromkeys(XYZ, "center"))
    normal = find(cloud.names, NORMAL)
    if not asked.keys() & set(normal) and all(cloud.part(0, 0)[name].dtype.kind == "f" for name in normal):
        rules.update(dict.fromkeys(normal, "unit"))
    if returns := find(cloud.names, RETURNS):
        rules[returns[1]] = "linked"
    return {**rules, **asked}
