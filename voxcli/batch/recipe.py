"""What a batch does to each file."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from voxcli.errors import DataError
from voxcli.pipeline import Report, voxelize_files
from voxcli.settings import Settings

if TYPE_CHECKING:
    from voxcli.thinning.memory import Thinning

# These change how the work is done or what is said about it, never an output.
_NO_EFFECT = (
    "backend",
    "device",
    "threads",
    "warnings",
    "unit_intensity",
    "memory_limit",
    "workers",
    "needs_labels",
)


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
        return hashlib.sha256(json.dumps(_stated(self), sort_keys=True).encode()).hexdigest()[:16]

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


def _stated(value: Any) -> Any:
    """Defaults are left out, so that an option added in a later release changes no fingerprint."""
    if not dataclasses.is_dataclass(value):
        return value
    return {
        field.name: _stated(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if field.name not in _NO_EFFECT and getattr(value, field.name) not in (field.default, None, {})
    }
