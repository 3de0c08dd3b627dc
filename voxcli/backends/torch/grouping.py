"""From points to cells and from cells to groups, in plain torch operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from voxcli.grid import Lattice

# Steps from the anchor up to this many become integers as they are.
FAR = 2.0**41

# Other devices get their sort from a vendor's library, which may ignore `stable` or go through floats.
TRUSTED_SORTS = ("cpu", "cuda")
# Devices that sort integers on a slow side processor, and float32 on their fast one.
FLOAT_SORTS = ("npu",)
FLOAT_DIGIT = 2**24  # float32 holds every whole number below


def _sorted_as_floats(keys: Tensor) -> Tensor:
    """The order of keys that are not negative, from a stable sort by each digit in turn."""
    keys, order = keys.long(), torch.arange(len(keys), device=keys.device)
    highest, unit = int(keys.max()) if len(keys) else 0, 1
    while unit <= highest:
        order = order[(keys[order] // unit % FLOAT_DIGIT).float().sort(stable=True)[1]]
        unit *= FLOAT_DIGIT
    return order


def stable_sort(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The keys in ascending order, and where each came from."""
    if keys.device.type in TRUSTED_SORTS:
        return keys.sort(stable=True)
    order = _sorted_as_floats(keys) if keys.device.type in FLOAT_SORTS else keys.sort(stable=True)[1]
    ascending = keys[order]
    ties_in_order = (ascending[1:] == ascending[:-1]) & (order[1:] > order[:-1])
    if not ((ascending[1:] > ascending[:-1]) | ties_in_order).all():
        raise RuntimeError("its sort is not exact and stable")
    return ascending, order


class Segments(NamedTuple):
    """Group m is the rows `order[starts[m]:][:counts[m]]`, and the groups follow each other. All int64."""

    order: Tensor
    starts: Tensor
    counts: Tensor

    @classmethod
    def of_sizes(cls, counts: Tensor, total: int) -> Segments:
        """Groups of rows that are in order already."""
        return cls(torch.arange(total, device=counts.device), counts.cumsum(0) - counts, counts)

    @classmethod
    def from_starts(cls, order: Tensor, starts: Tensor) -> Segments:
        return cls(order, starts, torch.cat([starts, starts.new_full((1,), len(order))])[1:] - starts)

    @classmethod
    def of_runs(cls, sorted_keys: Tensor, order: Tensor) -> Segments:
        heads = torch.ones_like(sorted_keys, dtype=torch.bool)
        heads[1:] = sorted_keys[1:] != sorted_keys[:-1]
        return cls.from_starts(order, heads.nonzero()[:, 0])

    @classmethod
    def by_key(cls, keys: Tensor) -> Segments:
        """A group per distinct key, ascending, with its members in input order."""
        return cls.of_runs(*stable_sort(keys))

    def places(self) -> tuple[Tensor, Tensor]:
        """For each entry of `order`, its group and its position in that group. No group may be empty."""
        # Not `repeat_interleave`, which on an NPU must give fewer than 2^22 values.
        heads = torch.zeros_like(self.order)
        heads[self.starts] = heads.new_ones(())  # a plain 1 would be uploaded, with a wait
        rows = heads.cumsum(0) - 1
        return rows, torch.arange(len(rows), device=rows.device) - self.starts[rows]

    def choose(self, chosen: Tensor, limit: int | None = None) -> Segments:
        """The groups numbered `chosen`, each cut to its first `limit` members."""
        counts = self.counts[chosen] if limit is None else self.counts[chosen].clamp(max=limit)
        packed = Segments.of_sizes(counts, int(counts.sum()))
        rows, positions = packed.places()
        return packed._replace(order=self.order[self.starts[chosen][rows] + positions])

    def firsts(self) -> Tensor:
        return self.order[self.starts]

    def lasts(self) -> Tensor:
        return self.order[self.starts + self.counts - 1]


def lattice_arrays(lattice: Lattice) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Rows of x, y, z: anchor, size and far offset as floats; near offset and shape as integers.

    An offset is taken off in integers, as float32 cannot hold every difference. One that integers might not
    hold is so much larger than any grid that taking it off a float near it is exact.
    """
    far = [offset if abs(offset) >= FAR / 2 else 0 for offset in lattice.offset]
    near = [offset - taken for offset, taken in zip(lattice.offset, far, strict=True)]
    with np.errstate(over="ignore"):
        floats = np.array([lattice.anchor, lattice.size, list(map(float, far))], lattice.dtype)
    return floats, np.array([near, lattice.shape], np.int64)


def cells_of(xyz: Tensor, lattice: Lattice) -> Tensor:
    """Each point's z, y, x cell as int32, or -1, -1, -1."""
    (anchor, size, far), (near, shape) = (
        torch.from_numpy(one).to(xyz.device) for one in lattice_arrays(lattice)
    )
    # The divisor has to be on the device: by a scalar, CUDA multiplies with the reciprocal.
    steps = ((xyz - anchor) / size).floor() - far
    cells = torch.where(steps.abs() < FAR, steps, -FAR).long() - near
    inside = ((cells >= 0) & (cells < shape)).all(1, keepdim=True)
    return torch.where(inside, cells, -1).int().flip(1)


def segments_by_cell(cells: Tensor, lengths: Sequence[int]) -> Segments:
    """The points whose first column is not negative, grouped by their rows of `cells`, which ascend.

    Each column is below its number in `lengths`.
    """
    kept = (cells[:, 0] >= 0).nonzero()[:, 0]
    (keys, *columns), span = cells[kept].long().unbind(1), lengths[0]
    for column, length in zip(columns, lengths[1:], strict=True):
        if span * length >= 2**63:  # only the order of the keys so far matters, so their ranks will do
            alike = Segments.by_key(keys)
            keys[alike.order], span = alike.places()[0], len(alike.counts)
        keys, span = keys * length + column, span * length
    groups = Segments.by_key(keys.int() if span < 2**31 else keys)
    return groups._replace(order=kept[groups.order])
