"""What a batch does to each sample, and how a later run tells whether it would do the same."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from voxcli import operations
from voxcli.options import DOWNSAMPLE, OCCUPANCY, options_in
from voxcli.settings import Settings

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
        return operations.named(self.operation).output_files(output, self.settings)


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
