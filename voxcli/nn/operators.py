"""The operators that have gradients, with their shapes for tracing.

Each one's gradient is made of the others, so gradients of gradients work too. They check lengths themselves,
because the number of voxels is not known while a model is traced.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxcli import backends
from voxcli.aggregation.long_sums import MOST_TERMS, WideSums
from voxcli.backends.torch.folding import total_type
from voxcli.errors import DataError, UsageError
from voxcli.nn.arguments import described
from voxcli.nn.devices import layer_on
from voxcli.support.arrays import dtype_of, on_device_of, on_host, type_holding
from voxcli.support.machine import require_memory

# mmcv's reductions: its maximum skips a NaN, and its mean is summed in float32 however crowded a voxel is.
MAX_OF_NUMBERS, PLAIN_MEAN = "max of numbers", "plain mean"
_KERNEL_OF = {MAX_OF_NUMBERS: "max", PLAIN_MEAN: "mean"}


def _require_rows(table: Tensor, name: str, count: int, of_what: str) -> None:
    if len(table) != count:
        raise DataError(f"the {name} have {len(table):,} rows for {count:,} {of_what}; give one row for each")


def _holds(values: Tensor, number: float) -> bool:
    if values.is_floating_point():
        return not torch.finfo(values.dtype).max < abs(number) < math.inf
    return type_holding(dtype_of(values), number) == dtype_of(values)


def _has_winners(reduce: str) -> bool:
    return _KERNEL_OF.get(reduce, reduce) in ("max", "min")


def _has_long_means(features: Tensor, counts: Tensor) -> bool:
    return features.dtype != torch.float64 and len(features) > MOST_TERMS and bool(counts.max() > MOST_TERMS)


def _redo_long_means(means: Tensor, features: Tensor, index: Tensor, counts: Tensor) -> None:
    """In float64 on the host, as `voxelize` does, for the rare voxels that are too crowded for float32."""
    crowded = (counts > MOST_TERMS).nonzero()[:, 0]
    wide = WideSums(on_host(crowded), len(counts), features.shape[1], backends.shared("auto"))
    wide.add(on_host(features.float()), on_host(index))
    means[crowded] = on_device_of(means, wide.features(on_host(counts[crowded]), "mean"))


@torch.library.custom_op("voxcli::scatter", mutates_args=())
def scatter(
    features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    """The reduced features, and the point that each came from. A sum or a mean has no such columns."""
    _require_rows(features, "features", len(index), "points, dropped or not")
    if not len(counts) or not features.shape[1]:
        return _new_scattered(features, index, counts, order, reduce)
    layer, how = layer_on(features.device), _KERNEL_OF.get(reduce, reduce)
    # Asked after the reduction, this would make the host wait for it.
    is_long = reduce == "mean" and _has_long_means(features, counts)
    reduced, winners = layer.scatter(features, index, counts, order, how)
    if is_long:
        _redo_long_means(reduced, features, index, counts)
    if reduce == MAX_OF_NUMBERS and reduced.isnan().any():
        is_nan = features.isnan()
        reduced, winners = layer.scatter(features.masked_fill(is_nan, -math.inf), index, counts, order, how)
        assert winners is not None
        winners.masked_fill_(is_nan.gather(0, winners.long()), -1)
    winners = index.new_empty(len(counts), 0) if winners is None else winners.contiguous()
    return reduced.to(features.dtype).contiguous(), winners


def _new_scattered(
    features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    voxels, channels = counts.shape[0], features.shape[1]
    return features.new_empty(voxels, channels), index.new_empty(
        voxels, channels if _has_winners(reduce) else 0
    )


def _save_for_scatter(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, *grouping, ctx.reduce = inputs
    ctx.save_for_backward(*grouping, output[1])


def _scatter_backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    index, counts, order, winners = ctx.saved_tensors
    if _has_winners(ctx.reduce):
        return to_winners(gradient, winners, index), None, None, None, None
    if ctx.reduce in ("mean", PLAIN_MEAN):
        gradient = (gradient.to(total_type(gradient)) / counts[:, None]).to(gradient.dtype)
    return gather(gradient, index, counts, order, 0), None, None, None, None


scatter.register_fake(_new_scattered)
scatter.register_autograd(_scatter_backward, setup_context=_save_for_scatter)


@torch.library.custom_op(
    "voxcli::gather",
    mutates_args=(),
    schema="(Tensor values, Tensor index, Tensor counts, Tensor order, Scalar fill) -> Tensor",
)
def gather(values: Tensor, index: Tensor, counts: Tensor, order: Tensor, fill: float) -> Tensor:
    _require_rows(values, "values", len(counts), "voxels")
    if not _holds(values, fill):
        raise UsageError(
            f"the values are {described(values)}, which cannot hold the fill {fill}; choose another"
        )
    return layer_on(values.device).gather(values, index, fill)


def _new_gathered(values: Tensor, index: Tensor, *_: Any) -> Tensor:
    return values.new_empty(index.shape[0], values.shape[1])


def _save_for_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:4])


def _gather_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return scatter(gradient, *ctx.saved_tensors, "sum")[0], None, None, None, None


gather.register_fake(_new_gathered)
gather.register_autograd(_gather_backward, setup_context=_save_for_gather)


@torch.library.custom_op("voxcli::to_winners", mutates_args=())
def to_winners(values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
    """The gradient of a maximum or a minimum."""
    return layer_on(values.device).to_winners(values, winners, index)


def _new_won(values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
    return _new_gathered(values, index)


def _save_second(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])


def _to_winners_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (winners,) = ctx.saved_tensors
    return torch.where(winners < 0, 0, gradient.gather(0, winners.long().clamp(min=0))), None, None


to_winners.register_fake(_new_won)
to_winners.register_autograd(_to_winners_backward, setup_context=_save_second)


@torch.library.custom_op(
    "voxcli::dense",
    mutates_args=(),
    schema="(Tensor values, Tensor coords, SymInt batch_size, SymInt[] spatial_shape) -> Tensor",
)
def dense(values: Tensor, coords: Tensor, batch_size: int, spatial_shape: Sequence[int]) -> Tensor:
    _require_rows(values, "values", len(coords), "voxels")
    shape = (batch_size, values.shape[1], *spatial_shape)
    if values.device.type == "cpu":  # a device refuses for itself
        what = f"the dense tensor, {' x '.join(map(str, shape))},"
        require_memory(math.prod(shape) * values.element_size(), what, "use larger voxels or a smaller range")
    grid = values.new_zeros(shape)
    grid[_places(coords)] = values
    return grid


def _places(coords: Tensor) -> tuple[Any, ...]:
    batch, *cell = coords.unbind(1)
    return batch, slice(None), *cell


def _new_dense(values: Tensor, coords: Tensor, batch_size: int, spatial_shape: Sequence[int]) -> Tensor:
    return values.new_empty(batch_size, values.shape[1], *spatial_shape)


def _dense_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return from_dense(gradient, *ctx.saved_tensors), None, None, None


dense.register_fake(_new_dense)
dense.register_autograd(_dense_backward, setup_context=_save_second)


@torch.library.custom_op("voxcli::from_dense", mutates_args=())
def from_dense(grid: Tensor, coords: Tensor) -> Tensor:
    """The gradient of `dense`. As plain indexing, torch 2.6 compiles it with the wrong strides."""
    return grid[_places(coords)].contiguous()


def _new_from_dense(grid: Tensor, coords: Tensor) -> Tensor:
    return grid.new_empty(coords.shape[0], grid.shape[1])


def _save_for_from_dense(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.batch_size, _, *ctx.spatial_shape = inputs[0].shape
    ctx.save_for_backward(inputs[1])


def _from_dense_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return dense(gradient, *ctx.saved_tensors, ctx.batch_size, ctx.spatial_shape), None


from_dense.register_fake(_new_from_dense)
from_dense.register_autograd(_from_dense_backward, setup_context=_save_for_from_dense)
