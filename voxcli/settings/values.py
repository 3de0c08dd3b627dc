"""All that the user asked for, from flags, keywords, a config file and a preset. `resolve.py` merges them."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.reading import Reading
from voxcli.options.table import DOWNSAMPLE, OCCUPANCY, READ
from voxcli.request import Request
from voxcli.support.meanings import meaning
from voxcli.warning import DataWarning, Warnings, from_stored_lines

if TYPE_CHECKING:
    from voxcli.settings.frameworks.model import Sweeps

# When a scan's own label file is looked for: "in datasets" means only if a dataset's folder was given, and
# "required" makes it an error to find none.
Search = Literal["never", "in datasets", "always", "required"]


class LabelSource(NamedTuple):
    """Where the points' labels come from."""

    named: str | None = None  # a field, or one file for all the inputs
    files: tuple[str, ...] = ()  # a file for each input
    search: Search = "never"
    in_memory: bool = False  # the call passes an array of them

    @classmethod
    def of(cls, given: str | os.PathLike[str] | tuple[str, ...] | None, otherwise: Search) -> LabelSource:
        """From the value of `--labels`. `otherwise` applies if it has none."""
        if isinstance(given, tuple):
            return cls(files=given)
        if not given:
            return cls(search=otherwise)
        return cls(search="required") if given == "auto" else cls(os.fspath(given))


@dataclass(frozen=True)
class Settings:
    request: Request
    reading: Reading = dataclasses.field(default=Reading())
    labels: LabelSource = dataclasses.field(default=LabelSource(search="in datasets"))
    stated: frozenset[str] = frozenset()  # the options that the user gave, as opposed to a preset or a model
    warnings: Warnings = ()  # about options that are not used, or that override a model's
    notes: Warnings = ()  # warnings that the voxels of a file are not yet its model's input
    unit_intensity: bool = False  # the model expects intensities from 0 to 1
    memory_limit: int | None = None  # on the process's peak resident bytes
    workers: int | None = 1  # the processes that share the machine's memory; None for one a core
    source_rows: bool = False
    side_files: Mapping[str, str] = dataclasses.field(default_factory=dict)  # by the options that name them
    sweeps: Sweeps | None = None  # that the model merges into each scan
    infos: str | None = None
    operation: str | None = None  # that they were resolved for

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the value of `--labels` itself, and a switch for `--no-labels`."""
        if "finds_labels" in state:
            search = default_search(state["request"], no_labels=not state.pop("finds_labels"))
            state["labels"] = LabelSource.of(state["labels"], search)
        state.update({name: from_stored_lines(state[name]) for name in state.keys() & {"warnings", "notes"}})
        self.__dict__.update(state)

    def with_request(self, request: Request) -> Settings:
        return self if request is self.request else dataclasses.replace(self, request=request)

    @property
    def may_take_tiles(self) -> bool:
        """Whether LAS files may be a survey, and not scans that each have their own place or time."""
        request = self.request
        is_for_scans = request.is_for_recording or request.model_input or request.camera_view is not None
        return self.operation != OCCUPANCY and not is_for_scans

    def needs_field(self, name: str) -> bool:
        """Whether the job uses a field that is not a feature by default."""
        from voxcli.steps.where import mentions

        is_feature = meaning(name) in map(meaning, self.request.used_fields or ())
        return self.operation in (DOWNSAMPLE, READ) or is_feature or mentions(self.request.where, name)

    def fields_of_unit_intensity(self, cloud: Cloud) -> list[str]:
        """Those that the model expects to run from 0 to 1, and that the user has not scaled."""
        if not self.unit_intensity:
            return []
        rescaled = {name.casefold() for name in self.request.scale or ()}
        intensities = (name for name in cloud.names if name.casefold().endswith("intensity"))
        return [name for name in intensities if name.casefold() not in rescaled]

    def model_warnings(self, cloud: Cloud) -> Warnings:
        """The notes, and a warning if the cloud's intensities are not on the model's scale.

        That is an error if the model's own input is asked for.
        """
        warnings = self.notes
        for name in self.fields_of_unit_intensity(cloud):
            # Another scale shows in any sample, which is all that a data loader has time for.
            values = cloud[name][:: len(cloud) // 2048 + 1 if self.request.model_input else 1]
            if not values.max(initial=0) <= 1 and (values > 1).any():  # the first is faster, but may be NaN
                top = 255 if not (cloud[name] > 255).any() else 65535
                cause = f"{name} exceeds 1, and KITTI models expect 0 to 1"
                fix = f"give --scale {name}=1/{top}"
                if self.request.model_input:
                    raise DataError(
                        f"{cloud.source}: {cause}; {fix}, or {name}=1 if this model was trained so"
                    )
                warnings += (DataWarning("intensity-scale", cause, fix, cloud.source),)
        return warnings


def batch_search(labels: LabelSource, operation: str) -> LabelSource:
    """A batch takes any labels that it finds, unless they would add a column to a downsampled cloud."""
    if labels.search not in ("in datasets", "always"):
        return labels
    return labels._replace(search="never" if operation == DOWNSAMPLE else "always")


def default_search(request: Request, no_labels: bool) -> Search:
    """For when `--labels` is not given. A segmentation model and a benchmark's grid both need labels."""
    if no_labels:
        return "never"
    needed = (request.model_input and request.label_map) or (request.layout and request.is_for_recording)
    return "always" if needed else "in datasets"
