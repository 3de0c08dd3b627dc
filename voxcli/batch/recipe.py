"""What a batch does to each file."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from voxcli.errors import DataError
from voxcli.pipeline import Report, voxelize_files
from voxcli.settings.resolve import Settings

if TYPE_CHECKING:
    from voxcli.engine.downsampling.memory import Thinning

# A manifest's fingerprints hash these names, which therefore never change.
_STORED = {
    "request": (
        *("reduce", "features", "order", "point_map", "dtype", "where", "scale", "max_points", "max_voxels"),
        *("padded", "shuffle", "ignore_label", "mixed_labels", "dense"),
    ),
    "grid": ("voxel_size", "range", "origin"),
    "reading": ("format", "columns", "expected_columns"),
    "settings": ("labels",),
    "thinning": ("keep", "rules", "min_points", "target_points"),
    "recipe": ("suffix", "source_rows", "finds_labels"),
}


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    suffix: str = "npz"
    thinning: Thinning | None = None  # if the suffix is a cloud's
    source_rows: bool = False
    finds_labels: bool = False
    needs_labels: bool = False

    def files(self, output: str) -> list[str]:
        """`output`, and the files that go beside it."""
        if self.thinning is None:
            return [output]
        from voxcli.pipeline.downsampling import side_files

        return [output, *side_files(output, self.settings, self.source_rows).values()]

    def fingerprint(self) -> str:
        settings = self.settings
        request = {**_stated(settings.request, "request"), "grid": _stated(settings.request.grid, "grid")}
        parts = {"request": request, "reading": _stated(settings.reading, "reading")}
        stated = {**_stated(self, "recipe"), "settings": {**_stated(settings, "settings"), **parts}}
        if self.thinning is not None:
            stated["thinning"] = _stated(self.thinning, "thinning")
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:16]

    def run(self, source: str, output: str, labels: str | None) -> Report:
        if labels is None and self.needs_labels:
            raise DataError(
                f"{source}: has no .label file beside it or in ../labels; leave --labels auto out"
            )
        settings = self.settings if labels is None else dataclasses.replace(self.settings, labels=labels)
        if self.thinning is None:
            return voxelize_files([source], output, settings, overwrite=True).report
        from voxcli.pipeline.downsampling import downsample_files

        return downsample_files([source], output, settings, self.thinning, True, self.source_rows)


def _stated(holder: Any, part: str) -> dict[str, Any]:
    """Defaults are left out, so that an option added in a later release changes no fingerprint."""
    values = {name: getattr(holder, name) for name in _STORED[part]}
    return {
        name: value
        for name, value in values.items()
        if value not in (getattr(type(holder), name, None), None, {})
    }
