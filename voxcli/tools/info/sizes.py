"""Advice for a command that was given no voxel size."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from voxcli.errors import VoxcliError
from voxcli.io.formats import is_bag
from voxcli.options.table import GROUPS
from voxcli.tools.info.clouds import cloud_facts

# An error should come at once, so a larger file is not read for it.
_MOST_BYTES = 64 << 20


def size_advice(inputs: Sequence[str], flags: Mapping[str, Any]) -> str:
    """The size that `info` would suggest for the first input, or where to get one."""
    path = inputs[0] if inputs else ""
    is_small = os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES and not is_bag(path)
    if is_small and not any(flags.get(name) for name in ("scale", "transform", "coordinates")):
        reading = {option.name: flags.get(option.name) for option in GROUPS["Reading"]}
        with contextlib.suppress(VoxcliError):  # the job will say what is wrong with the file
            facts = cloud_facts([path], collections.defaultdict(lambda: None, reading))
            if facts.get("triangles") and "resolution" in flags:
                return f"{path} is a mesh, so try --resolution 64"
            if size := facts.get("suggested_voxel_size"):
                columns = facts.get("likely_columns")
                return f"For {path}, try --voxel-size {size:g}" + f" --columns {columns}" * bool(columns)
    return "voxcli info suggests a size for a cloud or a dataset"
