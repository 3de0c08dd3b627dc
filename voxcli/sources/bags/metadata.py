"""What a ROS 2 bag's `metadata.yaml` and its files' names say that it should hold.

The files themselves have the last word: a killed recorder writes no metadata, and it may be out of date.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import yaml

from voxcli.errors import DataError
from voxcli.options.text_files import read_text
from voxcli.sources.times import natural_order
from voxcli.warning import DataWarning

NAME = "metadata.yaml"

_MALFORMED = (DataError, yaml.YAMLError, KeyError, TypeError, ValueError, OverflowError)


class Metadata(NamedTuple):
    counts: dict[str, int]  # of each topic's messages
    files: list[str]  # their names, with no .zstd


def read_metadata(folder: str) -> Metadata:
    counts, files, path = collections.Counter[str](), list[str](), os.path.join(folder, NAME)
    if os.path.isfile(path):
        with contextlib.suppress(*_MALFORMED):
            text = read_text(path, "a bag's metadata", 16 << 20)
            listed = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            listed = listed["rosbag2_bagfile_information"]
            for row in listed["topics_with_message_count"]:
                counts[row["topic_metadata"]["name"]] += int(row["message_count"])
            files = [_name(path) for path in listed["relative_file_paths"]]
    return Metadata(counts, files)


def _name(path: str) -> str:
    return os.path.basename(path).removesuffix(".zstd")


def _series(name: str) -> tuple[str, int] | None:
    """A split file's name without its number, and that number."""
    found = re.fullmatch(r"(.*)_([0-9]+)(\.\w+)", name)
    return (f"{found[1]}_{{}}{found[3]}", int(found[2])) if found else None


def own_files(folder: str, found: Sequence[str], metadata: Metadata) -> tuple[list[str], list[DataWarning]]:
    """Those of the storage files `found` that belong to the bag, in their order, and any warnings."""
    files, warnings = sorted(found, key=natural_order), []
    names, listed = set(map(_name, files)), set(metadata.files)
    if listed and listed <= names:
        # Later files of the same series were recorded after the metadata was written. Others are copies.
        known = {series[0] for name in listed if (series := _series(name))}
        if strays := {name for name in names - listed if (_series(name) or ("",))[0] not in known}:
            files, names = [file for file in files if _name(file) not in strays], names - strays
            cause = f"its {NAME} does not list {_some(strays)}, which is left out, as ROS does"
            warnings.append(DataWarning("unlisted-part", cause, "name the files to read it too", folder))
    if listed & names and (missing := listed - names):
        cause = f"lacks {_some(missing)}, which its {NAME} lists"
        warnings.append(DataWarning("missing-part", cause, "copy the bag again", folder))
    elif not listed and (gap := _first_gap(names)):
        cause = f"lacks {gap}, so later scans have other numbers"
        warnings.append(DataWarning("missing-part", cause, "copy the bag again", folder))
    return files, warnings


def lacks_an_earlier_file(files: Sequence[str], metadata: Metadata) -> bool:
    """Whether one is missing before the last of the bag's own `files`."""
    names, listed = set(map(_name, files)), set(metadata.files)
    if not listed & names:
        return _first_gap(names) is not None
    return any(natural_order(name) < max(map(natural_order, names)) for name in listed - names)


def _first_gap(names: set[str]) -> str | None:
    numbered = sorted(filter(None, map(_series, names)))
    for (pattern, number), (other, following) in itertools.pairwise(numbered):
        if pattern == other and following > number + 1:
            return str(number + 1).join(pattern.rsplit("{}", 1))
    return None


def _some(names: set[str]) -> str:
    return min(names, key=natural_order) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
