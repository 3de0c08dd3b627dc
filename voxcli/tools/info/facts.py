"""Choosing how to describe the inputs: as one file, as a recording, or as a dataset."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

from voxcli.batch import storage
from voxcli.batch.manifest import NAME
from voxcli.errors import DataError
from voxcli.io.formats import is_bag
from voxcli.options.table import GROUPS, is_stated
from voxcli.tools.info.clouds import cloud_facts
from voxcli.tools.info.files import file_facts


def facts_of(paths: Sequence[str], flags: dict[str, Any]) -> dict[str, Any]:
    path, is_alone = paths[0] if paths else "", len(paths) == 1
    is_manifest = is_alone and os.path.basename(path) == NAME and storage.stamp(path)
    if is_alone and not is_manifest and _is_one_input(path):
        return file_facts(path, flags)
    from voxcli.tools.info.datasets import batch_facts, dataset_facts  # which load the planning of batches

    if is_manifest:
        return batch_facts(os.path.dirname(path) or os.curdir, flags)
    if paths and any(is_stated(option.name, flags[option.name]) for option in GROUPS["Recordings"]):
        return cloud_facts(paths, flags)
    if is_alone and not re.search(r"[*?]", path) and storage.stamp(storage.join(path, NAME)):
        with contextlib.suppress(DataError):  # somebody else's manifest
            return batch_facts(path, flags)
    recording = {}
    if is_alone and os.path.isdir(path):
        with contextlib.suppress(DataError):  # it may be a tree, or hold several formats
            recording = cloud_facts(paths, flags)
    if recording and recording["format"] != "folder":  # a known dataset's scans are alike
        return recording
    dataset = dataset_facts(paths, flags)
    if recording.get("frames") != dataset["clouds"] or "tiles" in dataset:
        return dataset
    return {**dataset, **recording, "warnings": dataset["warnings"]}


def _is_one_input(path: str) -> bool:
    """A path that is missing counts too, so that its error is that of a file."""
    if storage.is_url(path):
        return False
    if os.path.isdir(path):
        return is_bag(path)
    return os.path.exists(path) or not re.search(r"[*?[]", path)
