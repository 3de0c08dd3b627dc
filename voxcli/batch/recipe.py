"""What a batch does to each file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from voxcli.errors import DataError
from voxcli.operations.report import Report
from voxcli.operations.voxelize.operation import voxelize_files
from voxcli.options import options_in
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    suffix: str = "npz"  # any other is a cloud's, and means downsampling, unless this is for occupancy
    finds_labels: bool = False
    needs_labels: bool = False
    occupancy: bool = False
    every: int = 1  # of a recording's scans

    def files(self, output: str) -> list[str]:
        """`output`, and the files that go beside it."""
        if self.suffix == "npz":
            return [output]
        if self.occupancy:
            from voxcli.operations.occupancy.layouts import KITTI_SUFFIXES

            return [output.removesuffix(".bin") + suffix for suffix in KITTI_SUFFIXES]
        from voxcli.operations.downsample.operation import side_files

        return [output, *side_files(output, self.settings).values()]

    def fingerprint(self) -> str:
        """Of the settings that differ from their defaults, so that a new option changes no fingerprint.

        Manifests hold hashes of these very keys. A side file counts by its stamp instead, as an input does.
        """
        settings, request, reading = self.settings, self.settings.request, self.settings.reading
        options = request.stated("request")
        options.update(dict.fromkeys(options.keys() & settings.side_files, "file"))
        options["grid"] = _given({name: getattr(request.grid, name) for name in options_in("grid")})
        layout = {name: getattr(reading, name) for name in (*options_in("reading"), "expected_columns")}
        thins = self.suffix != "npz" and not self.occupancy
        stated = {
            "settings": _given({"request": options, "reading": _given(layout), "labels": settings.labels}),
            "suffix": self.suffix if thins else None,
            "thinning": request.stated("thinning") if thins else None,
            "occupancy": request.stated("occupancy") if self.occupancy else None,
            "sweeps": settings.sweeps,
            "source_rows": settings.source_rows or None,
            "finds_labels": self.finds_labels or None,
        }
        return hashlib.sha256(json.dumps(_given(stated), sort_keys=True).encode()).hexdigest()[:16]

    def run(self, scans: Sequence[Scan], output: str, settings: Settings) -> Report:
        if scans[0].labels is None and self.needs_labels:
            raise DataError(
                f"{scans[0].name}: has no .label file beside it or in ../labels; leave --labels auto out"
            )
        if self.occupancy:
            from voxcli.operations.occupancy.operation import occupancy_files

            return occupancy_files(scans, output, settings, overwrite=True)
        if self.suffix == "npz":
            return voxelize_files(scans, output, settings, overwrite=True).report
        from voxcli.operations.downsample.operation import downsample_files

        return downsample_files(scans, output, settings, overwrite=True)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
