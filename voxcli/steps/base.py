"""What a step is, and the points that it works on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypedDict

import numpy as np

from voxcli.cloud import XYZ, Cloud, Columns, Packed
from voxcli.support.arrays import Array, take
from voxcli.support.motion import Matrix
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.steps.fields import Scale
    from voxcli.steps.skew import Skew


class ScanOptions(TypedDict, total=False):
    """What one scan sets for itself. A key that the request also has goes before the request's value."""

    withheld: str  # the field of LAS's flag
    missed_returns: bool | None  # None: it is known to have none
    drop_box: tuple[float, ...]
    camera_view: tuple[float, ...] | None
    image_size: tuple[int, ...]
    moving: Array  # a bool for each point of a chunk. A scan holds them as packed bits
    skew: Skew
    pose: Matrix | None
    sweep_pose: Matrix | None
    time_lag: float | None


class Chunk(NamedTuple):
    """Some points of one scan."""

    cloud: Cloud
    labels: Array = None
    label_field: str | None = None  # the field that holds them, if one does
    options: ScanOptions = ScanOptions()

    @classmethod
    def labelled(cls, cloud: Cloud, labels: Any) -> Chunk:
        """`labels` is a field's name, one integer per point, or None."""
        field = labels if isinstance(labels, str) else None
        return cls(cloud, None if labels is None else cloud.labels(labels), field)

    def take(self, rows: Array) -> Chunk:
        labels = None if self.labels is None else take(self.labels, rows)
        options = self.options
        if "moving" in options:
            options = {**options, "moving": take(options["moving"], rows)}
        return self._replace(cloud=self.cloud.take(rows), labels=labels, options=options)

    def with_fields(self, changed: Mapping[str, Array]) -> Chunk:
        return self._replace(cloud=self.cloud.with_fields(changed))


class Selection(NamedTuple):
    """What the steps leave of some chunks."""

    cloud: Cloud
    labels: Array
    rows: Array  # each point's in the input; None if all are there, in order
    points: int  # of the input
    dropped: Dropped
    label_field: str | None = None  # the field that holds the labels, if one does
    cells: Array = None  # `[N, 3]`: x, y, z. The points of a mesh's surface come with theirs


def has_float32_xyz(cloud: Cloud) -> bool:
    """Whether the coordinates are plain NumPy arrays of float32, and neither tensors nor a subclass."""
    if isinstance(cloud.fields, Packed):
        return False
    arrays = (
        [cloud.fields.array] if isinstance(cloud.fields, Columns) else [cloud.fields[axis] for axis in XYZ]
    )
    return all(type(array) is np.ndarray and array.dtype == np.float32 for array in arrays)


@dataclass(eq=False, repr=False)
class NativeScan:
    """A chunk, and what the native pass is to do with it. The steps fill this in, in their order."""

    chunk: Chunk
    passing: Array = None  # a mask of the points that the filters before the pass keep
    missed_returns: int = 0  # among the others
    scale: Scale | None = None
    motions: list[tuple[Matrix, bool]] = field(default_factory=list)  # as in `ScanSteps`
    filters: dict[str, Any] = field(default_factory=dict)  # members of `ScanSteps`
    time_lag: float | None = None


class Step:
    """It sees a chunk of any size, of arrays or of tensors, and so treats each point alone."""

    name: ClassVar[str]  # of its option, and for a filter of its cause in `options.CAUSES`
    moves: ClassVar[bool] = False  # its coordinates are no longer the file's
    gains_by_the_pass: ClassVar[bool] = True  # if not, `add_to` runs it in NumPy, ahead of the native pass

    @property
    def is_native(self) -> bool:
        """Whether it has `add_to`. Any other step turns the native pass off."""
        return type(self).add_to is not Step.add_to

    def add_to(self, scan: NativeScan) -> None:
        raise NotImplementedError

    def apply(self, chunk: Chunk) -> Chunk:
        """The same points with other values."""
        return chunk

    def apply_with_gradients(self, chunk: Chunk) -> Chunk:
        """For a cloud of tensors. Only the gradients are used, so the values' last bits may differ."""
        return self.apply(chunk)


class Filter(Step):
    def keeps(self, chunk: Chunk) -> Array:
        """A mask of the points that stay."""
        raise NotImplementedError
