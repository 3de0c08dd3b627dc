"""What a batch does to each sample, and how a later run tells whether it would do the same."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from voxcli.errors import UsageError
from voxcli.io.formats import RASTERS, VOLUMES, WRITABLE
from voxcli.operations.base import operation_named
from voxcli.options.table import (
    DOWNSAMPLE,
    OCCUPANCY,
    OPERATIONS,
    VOXELIZE,
    given_flags,
    options_in,
    taken_by,
)
from voxcli.options.values import choice
from voxcli.settings.resolve import resolve
from voxcli.settings.unused import not_used
from voxcli.settings.values import Settings, batch_search

_HASHED_BYTES = 16 << 20  # of a side file; only a framework's infos are larger


class Recipe(NamedTuple):
    operation: str
    settings: Settings
    suffix: str  # of the outputs
    fingerprint: str
    choices: Mapping[str, Any]
    every: int = 1  # of a recording's scans

    def files(self, output: str) -> list[str]:
        """`output`, and the files that go beside it."""
        return operation_named(self.operation).output_files(output, self.settings)


def fingerprint(operation: str, settings: Settings, suffix: str, finds_labels: bool) -> str:
    """Of the settings that differ from their defaults, so that a new option changes no fingerprint.

    Manifests hold hashes of these very keys, and of `settings` that no operation has narrowed. The contents
    of a side file are left out: when it is edited the outputs are made again, as when an input is.
    """
    request, reading = settings.request, settings.reading
    options = request.stated("request")
    options.update(dict.fromkeys(options.keys() & settings.side_files, "file"))
    options["grid"] = _given({name: getattr(request.grid, name) for name in options_in("grid")})
    layout = {name: getattr(reading, name) for name in (*options_in("reading"), "expected_columns")}
    stated = {
        "settings": _given({"request": options, "reading": _given(layout), "labels": settings.labels.named}),
        "suffix": suffix if operation != OCCUPANCY and suffix != "npz" else None,
        "thinning": request.stated("downsampling") if operation == DOWNSAMPLE else None,
        "min_points": request.min_points if operation == VOXELIZE and request.min_points > 1 else None,
        "occupancy": request.stated("occupancy") if operation == OCCUPANCY else None,
        "sweeps": settings.sweeps,
        "source_rows": settings.source_rows or None,
        "finds_labels": finds_labels or None,
    }
    return hashlib.sha256(json.dumps(_given(stated), sort_keys=True).encode()).hexdigest()[:16]


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def choices_of(settings: Settings) -> dict[str, Any]:
    """What the fingerprint leaves open: which side files were named, and which scans may be neighbours."""
    choices: dict[str, Any] = {
        name: [os.path.abspath(path), _contents(path)]
        for name, path in settings.side_files.items()
        if name != "config"
    }
    if settings.request.has_window or settings.request.drop_moving:
        choices["frames"] = list(settings.request.frames or ())
    if settings.request.no_tiles:
        choices["no_tiles"] = [True]
    return choices


def _contents(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return f"{os.path.getsize(path)}:{hashlib.sha256(file.read(_HASHED_BYTES)).hexdigest()[:16]}"
    except OSError:  # its reader says what is wrong
        return ""


def chose_otherwise(earlier: Mapping[str, Any], now: Mapping[str, Any], same_inputs: bool) -> bool:
    """Whether an output was made with other choices, so that it may not be replaced unasked.

    A side file that was only edited, or only moved, is still the same choice. Another `--frames` matters
    only to the samples whose neighbours it changes.
    """
    for name in earlier.keys() & now.keys():
        if name == "frames":
            if earlier[name] != now[name] and not same_inputs:
                return True
        elif all(before != after for before, after in zip(earlier[name], now[name], strict=False)):
            return True
    return False


def recipe_for(flags: dict[str, Any]) -> Recipe:
    """From the flags of `voxcli batch`."""

    to = flags["to"] and flags["to"].lower().lstrip(".")
    choice("npz", "occupancy", *WRITABLE, *RASTERS, *VOLUMES).checked("--to", to or "npz")
    operation = _operation_for(to, flags)
    if to is not None or flags["target_points"] is not None:
        _refuse_other_flags(flags, operation)
    whole = resolve(flags, None)
    if to is None:
        operation = OCCUPANCY if whole.request.stated("occupancy") else VOXELIZE
        _refuse_other_flags(flags, operation)
    settings, suffix = resolve(flags, operation), to or "npz"
    if operation == OCCUPANCY:
        from voxcli.operations.occupancy.files import suffix_for

        suffix = suffix_for(settings.request.layout or "voxcli")
    elif suffix in (*RASTERS, *VOLUMES):  # fails once here, not once for every file
        operation_named(operation).prepare_output(f"*.{suffix}", settings)
    settings = dataclasses.replace(
        settings,
        labels=batch_search(settings.labels, operation),
        reading=dataclasses.replace(settings.reading, is_for_a_dataset=True),
    )
    if operation == DOWNSAMPLE and "no_labels" in settings.stated and settings.labels.search == "never":
        idle = not_used("no_labels", "a downsampled cloud gets labels only with --labels")
        settings = dataclasses.replace(settings, warnings=(*settings.warnings, idle))
    whole = whole.with_request(whole.request.replace(grid=settings.request.grid))
    made_with = fingerprint(operation, whole, suffix, finds_labels=settings.labels.search != "never")
    return Recipe(operation, settings, suffix, made_with, choices_of(settings), flags["every"])


def _operation_for(to: str | None, flags: dict[str, Any]) -> str:
    """A cloud format means downsampling, unless there are statistics to put in it."""

    if to not in WRITABLE:
        return OCCUPANCY if to == "occupancy" else VOXELIZE
    has_statistics = flags["stats"] or (flags["config"] and resolve(flags, None).request.stats)
    return VOXELIZE if has_statistics else DOWNSAMPLE


def _refuse_other_flags(flags: dict[str, Any], operation: str) -> None:
    """A batch has the flags of all three operations, and `--to` chooses one of them."""

    made = {VOXELIZE: "voxels", DOWNSAMPLE: "downsampling", OCCUPANCY: "occupancy"}
    targets = {
        VOXELIZE: "npz, or --stats for a table",
        DOWNSAMPLE: f"one of {', '.join(WRITABLE)}",
        OCCUPANCY: "occupancy",
    }
    for other in OPERATIONS:
        if given := given_flags(flags, taken_by(other) - taken_by(operation)):
            raise UsageError(
                f"{given} {'are' if ',' in given else 'is'} for {made[other]}, not {made[operation]}; "
                f"leave that out, or give --to {targets[other]}"
            )
