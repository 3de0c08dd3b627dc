"""Warnings about options that the user gave, and that these inputs leave with no effect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from voxcli.io.columns import layout_of
from voxcli.io.formats import FORMATS, Format, is_las, suffix_of
from voxcli.settings.unused import not_used
from voxcli.settings.values import Settings
from voxcli.sources.scans import Scan
from voxcli.warning import UsageWarning

_OF_POSES = ("max_gap", "mount", "pose_frame")
DEPEND_ON_INPUTS = frozenset(
    ("topic", "clock", "format", "columns", "ignore_label", "mixed_labels", "tiles", "no_tiles", *_OF_POSES)
)


def input_warnings(
    settings: Settings, scans: Sequence[Scan], labelled: Iterable[bool]
) -> Iterator[UsageWarning]:
    """`labelled` tells of each sample whether it has labels, and is looked at only if that matters."""
    stated, has_poses = settings.stated, settings.request.needs_poses or any(scan.pose for scan in scans)
    yield from (
        not_used(name, "there are no --poses") for name in _OF_POSES if name in stated and not has_poses
    )
    files = [scan for scan in scans if scan.frame is None and scan.cloud is None]
    if all(scan.frame is None for scan in scans):
        yield from (not_used(name, "no input is a bag") for name in ("topic", "clock") if name in stated)
    elif "clock" in stated and not (has_poses or settings.request.has_window):
        yield not_used("clock", "times matter only to --poses and to windows")
    if "format" in stated and not any(suffix_of(scan.path) or not scan.reader for scan in files):
        yield not_used("format", "no input is the file of one cloud")
    if "columns" in stated:
        formats, columns = (
            {_format_of(scan, settings.reading.format) for scan in files},
            settings.reading.columns,
        )
        if not any(entry and entry.takes_columns for entry in formats):
            yield not_used("columns", "it names the columns of .bin, text, NumPy and Arrow files only")
        elif FORMATS["bin"] not in formats and isinstance(columns, tuple) and layout_of(columns).is_typed:
            cause = "the types of --columns are not used: only a .bin lacks its own"
            yield UsageWarning("unused-options", cause, "give only names")
    las_files = sum(2 if scan.tiles else is_las(scan.path, settings.reading.format) for scan in files)
    for name in sorted(stated & {"tiles", "no_tiles"}):
        if las_files < 2:
            yield not_used(name, "the inputs are not several LAS or LAZ files")
        elif not settings.may_take_tiles:
            yield not_used(name, "the other options take each file for a scan")
    if (voting := sorted(stated & {"ignore_label", "mixed_labels"})) and not any(labelled):
        yield from (not_used(name, "the points have no labels", "give --labels") for name in voting)


def _format_of(scan: Scan, asked_format: str | None) -> Format | None:
    name = asked_format.lower().rpartition(".")[2] if asked_format else suffix_of(scan.path)
    return FORMATS.get(name)
