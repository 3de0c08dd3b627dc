"""Gradients for the result of a tensor that needs them.

The values stay the backend's, bit for bit. Their gradients come from the same job done again with
`voxcli.nn`'s operators, on the voxels that the backend has found.
"""

from __future__ import annotations

import dataclasses
import functools

import torch
from torch import Tensor

from voxcli.backends.torch.folding import fold_in_pairs, total_type
from voxcli.backends.torch.grouping import Segments, segments_by_cell, stable_sort
from voxcli.cloud import Cloud, Columns
from voxcli.nn import operators
from voxcli.nn.pooling import REDUCTIONS
from voxcli.options.reductions import fraction_of, kind_of, parse_statistics
from voxcli.request import Request
from voxcli.steps.base import Chunk, Filter
from voxcli.steps.compiling import steps_of
from voxcli.support.arrays import Array, dtype_of, is_tensor, on_device_of
from voxcli.voxels import Voxels


def with_gradients(result: Voxels[Tensor], points: Tensor, chunk: Chunk, rows: Array) -> Voxels[Tensor]:
    """`result` has a point map. It was made from `chunk`, of which the steps left these `rows`, or all."""
    request, features = result.record.request, result.features
    if not features.shape[1]:
        return result
    fields = request.used_fields if request.stats else result.record.fields
    table_of = functools.partial(_after_steps, points, chunk, request, fields or ("x",), features)
    rows = None if rows is None else on_device_of(points, rows).long()
    changed = {} if result.points is None else {"points": _with_values(table_of(rows), result.points)}

    index = result.point_to_voxel
    if request.steps or rows is not None:  # a dropped point may be NaN, of which a step makes a NaN gradient
        rows = (index >= 0).nonzero()[:, 0] if rows is None else rows[index[rows] >= 0]
        index = index[rows]
    table, members = table_of(rows), _Members(index, result.counts)
    if request.stats:
        parsed = parse_statistics(request.stats)
        columns = [
            members.reduced(one.word, table[:, parsed.column_of(one), None], features[:, place, None])
            for place, one in enumerate(parsed.items)
        ]
        tracked = torch.cat(columns, 1)
    else:
        tracked = members.reduced(request.reduce, table, features)
    changed["features"] = features = _with_values(tracked, features)

    if result.voxels is not None:
        slots = members.runs.places()
        result.voxels[slots] = _with_values(table[members.runs.order], result.voxels[slots])
    if result.dense is not None:
        z, y, x = (result.coords[:, request.order.index(axis)] for axis in "zyx")
        result.dense[:, z, y, x] = features.T
    return dataclasses.replace(result, **changed)


def _after_steps(
    points: Tensor, chunk: Chunk, request: Request, fields: tuple[str, ...], like: Tensor, rows: Tensor | None
) -> Tensor:
    """The `fields` of the points in `rows`, as the steps leave them, of the type and device of `like`."""
    table, first = points if rows is None else points[rows], chunk.cloud["x"]
    # Where the steps ran before: some need a float64, which the device may lack.
    table = table.to(first.device if is_tensor(first) else "cpu", total_type(table))
    chunk = Chunk(Cloud(Columns(table, chunk.cloud.names)), options=chunk.options)
    for step in steps_of(request, chunk.options):
        chunk = chunk if isinstance(step, Filter) else step.apply_with_gradients(chunk)
    return chunk.cloud.table(fields, dtype_of(like)).to(like.device)


def _with_values(tracked: Tensor, values: Tensor) -> Tensor:
    """`values`, with the gradients of `tracked`."""
    joint = tracked.clone(memory_format=torch.contiguous_format)
    with torch.no_grad():
        return joint.copy_(values)


class _Members:
    """The points of each voxel. `index` has each point's row, or -1."""

    def __init__(self, index: Tensor, counts: Tensor) -> None:
        self._index, self._counts = index, counts
        self._grouping = index, counts, index.new_empty(0, dtype=torch.int64)

    @functools.cached_property
    def runs(self) -> Segments:
        return segments_by_cell(self._index[:, None], (len(self._counts),))

    def reduced(self, word: str, table: Tensor, known: Tensor) -> Tensor:
        """One of the words of `--reduce` and `--stats`, whose values are `known` already."""
        kind = kind_of(word)
        if kind in REDUCTIONS:
            return self._scatter(table, kind)
        if kind == "count":
            return self._scatter(table, "sum") * 0
        if kind in ("first", "last"):
            return table[self.runs.firsts() if kind == "first" else self.runs.lasts()]
        if kind == "mode":  # the first point that has it, but for the last bits of a step
            _, nearest = operators.scatter(
                (table.detach() - self._gather(known)).abs(), *self._grouping, "min"
            )
            return table[nearest, torch.arange(table.shape[1], device=table.device)]
        if kind == "std":
            deviations = (table - self._gather(self._scatter(table, "mean"))).masked_fill(self._is_dropped, 0)
            variances = self._scatter(deviations.square(), "mean")
            # Equal values get no gradient, as in torch.
            return variances.masked_fill(variances == 0, 1).sqrt()
        values = table[self.runs.order]
        if kind == "prod":
            return fold_in_pairs(values, self.runs.counts, "prod")
        return torch.stack([self._between_ranks(column, fraction_of(word)) for column in values.T], 1)

    @property
    def _is_dropped(self) -> Tensor:
        return self._index[:, None] < 0

    def _scatter(self, table: Tensor, reduce: str) -> Tensor:
        return operators.scatter(table, *self._grouping, reduce)[0]

    def _gather(self, values: Tensor) -> Tensor:
        return operators.gather(values, *self._grouping, 0)

    def _between_ranks(self, values: Tensor, fraction: float) -> Tensor:
        """Of one value for each point, in the order of `runs`."""
        by_value = values.argsort(stable=True)
        ascending = values[by_value[stable_sort(self.runs.places()[0][by_value])[1]]]
        ranks = (self.runs.counts - 1).to(values.dtype) * fraction
        below, above = (ascending[self.runs.starts + rank.long()] for rank in (ranks.floor(), ranks.ceil()))
        return below.lerp(above, ranks.frac())
