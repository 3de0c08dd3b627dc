"""What many files hold, in groups of those that are alike: a dataset, or the output of a batch."""

from __future__ import annotations

import collections
import glob
import os
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from voxcli.batch import storage
from voxcli.batch.dataset import find_inputs
from voxcli.batch.manifest import NAME, failures_in, open_manifest
from voxcli.batch.summary import FoldedWarnings
from voxcli.errors import DataError, OutputError
from voxcli.io.formats import RASTERS, VOLUMES, is_las, suffix_of
from voxcli.operations.schema import Schema, SchemaGroups, ways_to_be_alike
from voxcli.sources.folders import files_in
from voxcli.support.words import some_of
from voxcli.tools.info.files import describer_of, file_facts
from voxcli.tools.info.ranges import extent_facts, joint_range
from voxcli.warning import VoxcliWarning

# Of the files with one suffix, so many are read, spread over their order, unless they are large.
_MOST_READ, _FEWEST_READ, _MOST_BYTES = 100, 3, 256 << 20
_SPACED = 3  # of a group's files, so many have their spacing measured

Facts = dict[str, Any]


def dataset_facts(arguments: Sequence[str], flags: dict[str, Any]) -> Facts:
    """Of the clouds that a batch would take, and of voxcli's outputs among them."""
    outputs = _outputs(arguments)
    try:
        clouds, warnings, *_ = find_inputs(arguments)
    except DataError:
        if not outputs:
            raise
        clouds, warnings = [], []
    of_files = flags | {"tiles": None, "no_tiles": None}
    facts = _described(sorted({*clouds, *outputs}), set(map(storage.absolute, arguments)), of_files, {})
    named = {"file": some_of(arguments), "format": "dataset", "clouds": len(clouds)}
    survey = {}
    if len(clouds) > 1 and all(is_las(one, flags["format"]) and not storage.is_url(one) for one in clouds):
        from voxcli.tools.info.surveys import survey_facts

        survey = survey_facts(clouds, flags)
    warnings = [*warnings, *facts["warnings"], *survey.get("warnings", ())]
    return {**named, **facts, **survey, "warnings": warnings}


def _outputs(arguments: Sequence[str]) -> list[str]:
    paths = [
        os.path.abspath(match)
        for one in arguments
        for match in ([one] if os.path.exists(one) else glob.glob(one, recursive=True))
    ]
    files = (
        file for path in paths for file in (files_in(path, below=True) if os.path.isdir(path) else [path])
    )
    return [file for file in files if _is_output(file)]


def _is_output(file: str) -> bool:
    """A map for Nav2 counts once, by its image, since most YAML files are something else."""
    if suffix_of(file) == "pgm":
        return os.path.exists(os.path.splitext(file)[0] + ".yaml")
    return suffix_of(file) in ("npz", "bt", *RASTERS, *VOLUMES) and describer_of(file) is not None


def batch_facts(folder: str, flags: dict[str, Any]) -> Facts:
    """Of the outputs that a manifest records. It also knows the schemas of those that are not read."""
    made = {
        storage.join(folder, name): one
        for name, one in open_manifest(storage.absolute(folder)).read().items()
    }
    if not made:
        raise DataError(f"{storage.join(folder, NAME)}: records no output; run the batch again, to see why")
    schemas = {file: one.schema for file, one in made.items() if one.schema}
    facts, groups = _described(sorted(made), (), flags, schemas), SchemaGroups()
    for file, schema in schemas.items():
        groups.add(schema, made[file].input)
    if schemas:
        has_features = any(group["format"] == "voxels" for group in facts["groups"])
        facts["to_make_alike"] = ways_to_be_alike(groups.facts(), has_features)
    failed = None if storage.is_url(folder) else len(failures_in(folder))
    return {"file": folder, **facts, "format": "batch", "failed": failed}


def _chosen(files: Sequence[str]) -> list[str]:
    by_suffix = collections.defaultdict(list)
    for file in files:
        by_suffix[suffix_of(file)].append(file)
    chosen = []
    for own in by_suffix.values():
        usual = statistics.mean(storage.size_of(storage.stamp(file)) for file in _spread(own, _FEWEST_READ))
        chosen += _spread(own, min(max(int(_MOST_BYTES / (usual + 1)), _FEWEST_READ), _MOST_READ))
    return chosen


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    return [
        items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    ]


def _facts_of(file: str, flags: dict[str, Any], with_spacing: bool) -> Facts:
    with storage.local_copy(file) as local:
        try:
            return {**file_facts(local, flags, with_spacing), "file": file}
        except DataError as error:
            raise DataError(str(error).replace(local, file)) from error


def _described(
    files: Sequence[str], named: Collection[str], flags: dict[str, Any], schemas: Mapping[str, Schema]
) -> Facts:
    """A file that cannot be read is only listed, unless it is among those `named`, or no other can be."""
    chosen, failures, warnings = _chosen(files), [], list[list[VoxcliWarning]]()
    kinds: dict[Any, SchemaGroups] = collections.defaultdict(SchemaGroups)
    members = collections.defaultdict(list)
    for file in chosen:
        try:
            facts = _facts_of(file, flags, with_spacing=False)
        except (DataError, OutputError) as error:  # the second if rasterio is missing
            failures.append({"input": file, "error": str(error), "is_named": file in named})
            continue
        schema = schemas.get(file) or Schema(
            tuple(facts.get("fields", ())), tuple(facts.get("scales", {}).items())
        )
        kind = facts["format"], facts.get("likely_columns")
        kinds[kind].add(schema, file)
        members[kind, schema].append(facts)
        warnings.append(facts["warnings"])
    if not members:
        raise DataError(failures[0]["error"])
    groups = [
        _group(schema, [facts for one in alike for facts in members[kind, one]], flags)
        for kind, own in kinds.items()
        for schema, alike in own.merged().items()
    ]
    groups.sort(key=lambda group: -group["files"])
    return {
        "files": len(files),
        "files_read": len(chosen),
        "groups": groups,
        "to_make_alike": _ways_to_be_alike(groups),
        "failures": failures,
        "warnings": _folded(warnings),
    }


def _ways_to_be_alike(groups: Sequence[Facts]) -> list[str]:
    clouds = [group for group in groups if "x" in group["fields"] and group["format"] != "voxels"]
    ways = ways_to_be_alike(clouds or [group for group in groups if group["fields"]], has_features=False)
    if len({group.get("likely_columns") for group in groups if group["format"] == "bin"}) > 1:
        ways.insert(0, "run the .bin files of each layout apart, since --columns holds for them all")
    return ways


def _folded(each: Sequence[Sequence[VoxcliWarning]]) -> list[VoxcliWarning]:
    """An option is unused only if no file uses it."""
    unused = set.intersection(*({one for one in own if one.code == "unused-options"} for own in each))
    folded = FoldedWarnings()
    for own in each:
        for warning in (one for one in own if one.code != "unused-options"):
            folded.add(warning.source or "", [warning])
    return [*sorted(unused, key=str), *folded.folded()]


def _group(schema: Schema, members: Sequence[Facts], flags: dict[str, Any]) -> Facts:
    first, boxes = members[0], [facts["bounds"] for facts in members if facts.get("bounds")]
    corners = (
        [np.min([box["min"] for box in boxes], 0), np.max([box["max"] for box in boxes], 0)]
        if boxes
        else None
    )
    types = first.get("types", {})
    group = {
        "format": first["format"],
        "files": len(members),
        "example": first["file"],
        **{
            key: first[key]
            for key in ("likely_columns", "crs", "unit", "reduce", "cloud_topics")
            if first.get(key)
        },
        **schema.to_row(),
        **{
            key: joint_range([facts[key]] for facts in members)
            for key in ("frames", "points", "voxels")
            if all(key in facts for facts in members)
        },
        **extent_facts(corners),
        "types": {
            name: " or ".join(sorted({facts["types"].get(name, types[name]) for facts in members}))
            for name in types
        },
        "ranges": {name: joint_range(facts["ranges"].get(name) for facts in members) for name in types},
    }
    if "grid" in first:
        group["voxel_sizes"] = sorted({tuple(facts["grid"]["voxel_size"]) for facts in members}, key=str)
    with_points = [facts["file"] for facts in members if facts.get("finite_points")]
    spaced = [_facts_of(file, flags, with_spacing=True) for file in _spread(with_points, _SPACED)]
    for key in ("spacing", "suggested_voxel_size"):
        if found := [facts[key] for facts in spaced if facts[key]]:
            group[key] = statistics.median_high(found)
    return group
