"""Reducing groups of rows in their order, in plain torch operations.

`index_add_` and `scatter_reduce_` will not do: on a GPU they take repeated indices in any order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from voxcli.backends.torch.grouping import Segments, stable_sort

# What a fold starts from. Adding to -0.0 changes no value, while 0.0 would change -0.0.
NEUTRAL = {"sum": -0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}

# Of equal values, max and min keep the earlier.
COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "max": lambda earlier, later: torch.where((later > earlier) | later.isnan(), later, earlier),
    "min": lambda earlier, later: torch.where((later < earlier) | later.isnan(), later, earlier),
}

# Devices whose `segment_reduce` walks each segment of a 2-D tensor from its first row to its last.
SEGMENT_DEVICES = ("cpu", "cuda")


def total_type(values: Tensor) -> torch.dtype:
    """What floats are reduced in. In half precision a sum overflows or stalls, and a count rounds."""
    return torch.float64 if values.dtype == torch.float64 else torch.float32


def fold_segments(values: Tensor, counts: Tensor, how: str) -> Tensor:
    """Float rows that are in their groups' order already, on one of `SEGMENT_DEVICES`."""
    return torch.segment_reduce(values, how, lengths=counts, unsafe=True, initial=NEUTRAL[how])


def fold_in_steps(table: Tensor, groups: Segments, how: str) -> Tensor:
    """For any device: step k takes row k of every group that has one."""
    by_size = stable_sort(groups.counts)[1].flip(0)
    counts, starts = groups.counts[by_size], groups.starts[by_size]
    totals = table.new_full((len(counts), table.shape[1]), NEUTRAL[how])
    for step, finished in enumerate(itertools.accumulate(counts.bincount().tolist()[:-1])):
        going = len(counts) - finished
        totals[:going] = COMBINE[how](totals[:going], table[groups.order[starts[:going] + step]])
    folded = torch.empty_like(totals)
    folded[by_size] = totals
    return folded


def fold_in_pairs(values: Tensor, counts: Tensor, how: str) -> Tensor:
    """Halves the groups, none of them empty, until each is one row. Exact for max, min and integers."""
    while len(values) > len(counts):
        rows, positions = Segments.of_sizes(counts, len(values)).places()
        earlier = (positions % 2 == 0).nonzero()[:, 0]
        paired = (positions + 1 < counts[rows])[earlier]
        combined = COMBINE[how](values[earlier], values[earlier + paired])
        values, counts = torch.where(paired[:, None], combined, values[earlier]), (counts + 1) // 2
    return values


def finish(folded: Tensor, counts: Tensor, reduce: str) -> Tensor:
    """From a fold to a voxel's features."""
    if reduce in ("sum", "mean"):
        folded = torch.where(folded == 0, 0.0, folded)  # a voxel's sum starts from +0.0
    if reduce == "mean":
        folded = folded / counts[:, None].to(folded.dtype).expand_as(folded)
    return torch.where(folded.isnan(), math.nan, folded)
