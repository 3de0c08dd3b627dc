"""Joining the results of several clouds into one batch."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, overload

from voxcli.errors import UsageError
from voxcli.support.arrays import Array, full, is_tensor, library
from voxcli.voxels import ARRAYS, ArrayType, Voxels, rows_for_points


@dataclass(frozen=True, eq=False)
class Batch(Generic[ArrayType]):
    """The concatenated rows of several `Voxels` results. Arrays that the results lack are None.

    It has the arrays of `Voxels`, such as `features` and `counts`. Those below are new, or differ.

    Attributes:
        batch_size: The number of results.
        coords: int32 `[M, 4]`: the result's index in the batch, then its three coordinates.
        point_coords: int32 `[K, 4]`, likewise.
        point_to_voxel: Each point's row in the whole batch, with the clouds concatenated.
        dense: `[B, C, Z, Y, X]`.
        spatial_shape: The numbers of cells that hold every result, in the order of `coords`.
    """

    batch_size: int
    coords: ArrayType
    features: ArrayType
    counts: ArrayType
    point_to_voxel: ArrayType | Any = None
    voxels: ArrayType | Any = None
    labels: ArrayType | Any = None
    dense: ArrayType | Any = None
    points: ArrayType | Any = None
    point_coords: ArrayType | Any = None
    spatial_shape: tuple[int, ...] | Any = None  # an old pickle has None

    def to_points(self, values: Array, fill: float = 0) -> Array:
        """Give each input point of all the clouds its voxel's row. This needs `point_map=True`.

        Args:
            values: An array or a tensor with a row for each voxel, such as a model's predictions.
            fill: What a point gets that reached no voxel.
        """
        return rows_for_points(values, self.point_to_voxel, len(self.coords), fill)  # type: ignore[arg-type]

    def to(self, *arguments: Any, **options: Any) -> Batch[Any]:
        """A copy with every array as a tensor.

        Args:
            *arguments: As for `Tensor.to`, such as a device. A dtype applies only to floats.
            **options: As for `Tensor.to`, such as `non_blocking`.
        """

        def move(tensor: Any) -> Any:
            if tensor.is_floating_point():
                return tensor.to(*arguments, **options)
            device = tensor.new_empty(0).to(*arguments, **options).device
            return tensor.to(device, non_blocking=options.get("non_blocking", False))

        return self._map(move)

    def pin_memory(self) -> Batch[Any]:
        """A copy with every array as a pinned tensor. A `DataLoader` with `pin_memory=True` calls this."""
        return self._map(lambda tensor: tensor.pin_memory())

    def _map(self, change: Callable[[Any], Any]) -> Batch[Any]:
        import torch

        arrays = {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}
        return dataclasses.replace(
            self, **{name: change(torch.as_tensor(one)) for name, one in arrays.items()}
        )


@overload
def collate(results: Sequence[Voxels[ArrayType]]) -> Batch[ArrayType]: ...  # type: ignore[overload-overlap]
@overload
def collate(results: Sequence[Mapping[Any, Any] | Sequence[Any]]) -> Any: ...
def collate(results: Sequence[Any]) -> Any:
    """Join results into a `Batch`. This suits a `DataLoader`'s `collate_fn`.

    Args:
        results: `Voxels` that were made with the same settings. Samples that are dicts or tuples give one
            of the same shape, with a list for whatever is not `Voxels`.
    """
    if not len(results):
        raise UsageError("there is nothing to collate; give at least one result")
    if not _holds_voxels(results[0]):
        raise UsageError(f"a sample is a {type(results[0]).__name__} with no Voxels in it; voxelize it first")
    return _gather(results)


def _holds_voxels(sample: Any) -> bool:
    parts = (
        sample.values() if isinstance(sample, Mapping) else sample if isinstance(sample, tuple | list) else ()
    )
    return isinstance(sample, Voxels) or any(map(_holds_voxels, parts))


def _shape(sample: Any) -> object:
    if isinstance(sample, Mapping):
        return frozenset(sample)
    return len(sample) if isinstance(sample, tuple | list) else type(sample)


def _gather(samples: Sequence[Any]) -> Any:
    first = samples[0]
    if not _holds_voxels(first):
        return list(samples)
    if len(set(map(_shape, samples))) > 1:
        raise UsageError("the samples differ in their keys or lengths; give each the same")
    if isinstance(first, Voxels):
        return _join(samples)
    if isinstance(first, Mapping):
        return {key: _gather([sample[key] for sample in samples]) for key in first}
    parts = [_gather(part) for part in zip(*samples, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else type(first)(parts)


def _join(results: Sequence[Voxels]) -> Batch:
    first = _traits(results[0])
    for number, result in enumerate(results[1:], 1):
        if (traits := _traits(result)) != first:
            raise _difference(first, traits, number, results)
    xp = library(results[0].coords)
    columns = {name: [getattr(result, name) for result in results] for name in results[0].arrays()}
    for name in columns.keys() & {"coords", "point_coords"}:
        columns[name] = [
            xp.concatenate([full(cells, (len(cells), 1), number), cells], 1)
            for number, cells in enumerate(columns[name])
        ]
    if "point_to_voxel" in columns:
        firsts = itertools.accumulate(map(len, results), initial=0)
        columns["point_to_voxel"] = [
            xp.where(rows < 0, rows, rows + first)
            for rows, first in zip(columns["point_to_voxel"], firsts, strict=False)
        ]
    joined = {
        name: (xp.stack if name == "dense" else xp.concatenate)(parts) for name, parts in columns.items()
    }
    shape = tuple(map(max, zip(*(result.spatial_shape for result in results), strict=True)))
    return Batch(len(results), **joined, spatial_shape=shape)


def _traits(result: Voxels) -> dict[str, Any]:
    """What the results of a batch must share, by the words that name it."""
    request, arrays = result.record.request, result.arrays()
    return {
        "features": result.record.fields,
        "resolution": request.grid.resolution,
        "voxel size": request.grid.voxel_size,
        "range": request.grid.range,
        "grid": request.grid,
        "order": request.order,
        "reduction": request.reduction,
        "rounding": request.rounding,
        "coordinates": request.coordinates,
        "order of rows": request.rows,
        "kind of array": "tensors" if is_tensor(result.coords) else "NumPy arrays",
        "arrays": tuple(arrays),
        **{f"shape of each row of {name}": tuple(array.shape[1:]) for name, array in arrays.items()},
    }


def _difference(
    first: dict[str, Any], other: dict[str, Any], number: int, results: Sequence[Voxels]
) -> UsageError:
    from voxcli.operations.schema import shared_fields

    trait = next(trait for trait in first if first[trait] != other[trait])
    ours, theirs = (
        f"({', '.join(map(str, value))})" if type(value) is tuple else value
        for value in (first[trait], other[trait])
    )
    fix = "make them with one Voxelizer"
    if trait == "features" and not any(result.record.request.stats for result in results):
        shared = shared_fields([result.record.fields for result in results])
        fix = f"make them all with features={shared}, or --features" if shared else fix
    return UsageError(
        f"the results differ in their {trait}: result 0 has {ours}, and result {number} {theirs}; {fix}"
    )
