"""Partitioning records into slabs by key, whatever the keys' distribution."""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import Cloud
from voxcli.streaming.budget import release_memory
from voxcli.streaming.spill import Spill, SpillArray, as_records

# Records, and their keys.
Keyed = tuple[NDArray[Any], NDArray[Any]]

SAMPLED_KEYS = 16_384
_MOST_SLABS_IN_MEMORY = 40  # more might be partitioned twice
_FILL = 0.75  # leaves slack for sampling error, since a slab that overflows is partitioned again


def _fan_out() -> int:
    """The most slabs to aim for in one pass.

    Each may be an open file, frequent keys can double their number, and a slab's index must fit a byte.
    """
    return 128 if hasattr(os, "sysconf") and os.sysconf("SC_OPEN_MAX") >= 1024 else 64


def keys_of(cells: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Keys that ascend as z, y, x `cells` do: integers, or bytes where 63 bits are too few."""
    if math.prod(shape) >= 2**63:
        return np.ascontiguousarray(cells, ">u4").view("S12")[:, 0]
    keys = cells[:, 0].astype(np.int64)
    for axis in (1, 2):
        keys *= shape[2 - axis]
        keys += cells[:, axis]
    return keys


def _next_key(key: Any) -> Any:
    if isinstance(key, bytes):
        return (int.from_bytes(key.ljust(12, b"\0"), "big") + 1).to_bytes(12, "big")
    return min(key + 1, 2**63 - 1)


class Partitioner(NamedTuple):
    """Partitions records into arrays that cover ascending ranges of keys, keeping the records' order.

    Each array is closed when the next is requested. One with over `capacity` records has a single key.
    """

    spill: Spill
    capacity: int
    chunk_rows: int
    backend: Backend
    keys: Callable[[NDArray[Any]], NDArray[Any]] = operator.itemgetter("key")

    def partition(self, chunks: Iterable[Keyed], sample: NDArray[Any], count: int) -> Iterator[SpillArray]:
        """Partition about `count` records, with borders chosen from the keys in `sample`.

        `chunks` is consumed before this returns.
        """
        borders = self._borders(sample, count)
        arrays = [SpillArray(self.spill, count) for _ in range(len(borders) + 1)]
        for records, keys in chunks:
            self.append(arrays, borders, records, keys)
        return self._in_turn(arrays)

    def _in_turn(self, arrays: Sequence[SpillArray]) -> Iterator[SpillArray]:
        for array, following in itertools.zip_longest(arrays, arrays[1:]):
            if following is not None and max(len(array), len(following)) <= self.capacity:
                following.fetch()
            yield from self.split(array)

    def append(
        self, arrays: Sequence[SpillArray], borders: NDArray[Any], records: NDArray[Any], keys: NDArray[Any]
    ) -> None:
        """Append each record to the array for its key's range. A key on a border goes to the higher array."""
        if (kernels := self.backend.column_kernels) and keys.dtype.kind == "i":
            records, ends = kernels.partition(records, keys, borders)
        else:
            slabs = borders.searchsorted(keys, "right").astype(np.uint8)
            order = slabs.argsort(kind="stable")
            ends = slabs[order].searchsorted(np.arange(len(arrays), dtype=np.uint8), "right").tolist()
            records = records.take(order)
        for array, start, end in zip(arrays, [0, *ends], ends, strict=False):
            if start < end:
                array.append(records[start:end])

    def split(self, array: SpillArray) -> Iterator[SpillArray]:
        slabs: Iterable[SpillArray] = [array] if len(array) else []
        if len(array) > self.capacity and (sample := self._sample(array)) is not None:
            keyed = ((records, self.keys(records)) for records in array.chunks(self.chunk_rows))
            slabs = self.partition(keyed, sample, len(array))
            array.close()
        if self.spill.limited:
            release_memory()
        yield from slabs
        array.close()

    def _sample(self, array: SpillArray) -> NDArray[Any] | None:
        """An evenly spaced sample of the array's keys, or None if all keys are the same."""
        first, varied, parts = self.keys(array.read(0, 1)), False, []
        stride = len(array) // SAMPLED_KEYS + 1
        for number, keys in enumerate(map(self.keys, array.chunks(self.chunk_rows))):
            varied = varied or bool((keys != first).any())
            parts.append(keys[-number * self.chunk_rows % stride :: stride].copy())
        return np.concatenate(parts) if varied else None

    def _borders(self, sample: NDArray[Any], count: int) -> NDArray[Any]:
        if count <= self.capacity or not len(sample):
            return sample[:0]
        sample = np.sort(sample)
        slabs = min(_fan_out(), math.ceil(count / self.capacity / _FILL))
        borders = sample[np.arange(1, slabs) * len(sample) // slabs]
        # A frequent key gets a slab of its own. So does the middle one, so that every pass makes progress.
        shares = (sample.searchsorted(borders, "right") - sample.searchsorted(borders)) / len(sample)
        alone = shares * slabs > 0.5
        alone[len(alone) // 2] = True
        after = np.array([_next_key(key) for key in borders[alone].tolist()], borders.dtype)
        return np.unique(np.concatenate([borders, after]))

    def tally(self, chunks: Iterable[NDArray[Any]]) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """Yield the distinct values and their counts in batches, ascending and with NaN last."""
        array = SpillArray(self.spill)
        for chunk in chunks:
            values, counts = np.unique(chunk, return_counts=True)
            array.append(as_records(key=_sort_keys(values), value=values, count=counts))
        for slab in self.split(array):
            if len(slab) > self.capacity:
                total = sum(int(records["count"].sum()) for records in slab.chunks(self.chunk_rows))
                yield slab.read(0, 1)["value"], np.array([total])
                continue
            records = slab.read()
            _, first, rows = np.unique(records["key"], return_index=True, return_inverse=True)
            yield records["value"][first], np.bincount(rows, records["count"]).astype(np.int64)


def rows_by_slab(
    cloud: Cloud, keys: Callable[[Cloud], NDArray[Any]], rows: int, backend: Backend
) -> Iterator[NDArray[np.int32]]:
    """For a cloud in memory: the rows of each slab of about so many. `keys` gives those of some points."""
    capacity = max(rows, len(cloud) // _MOST_SLABS_IN_MEMORY)
    partitioner = Partitioner(
        Spill(None, None), capacity, 32_768, backend, lambda some: keys(cloud.take(some))
    )
    parts = zip(
        range(0, len(cloud), partitioner.chunk_rows), cloud.parts(partitioner.chunk_rows), strict=True
    )
    chunks = ((np.arange(start, start + len(part), dtype=np.int32), keys(part)) for start, part in parts)
    sample = partitioner.keys(np.arange(0, len(cloud), len(cloud) // SAMPLED_KEYS + 1))
    return (array.read() for array in partitioner.partition(chunks, sample, len(cloud)))


def _sort_keys(values: NDArray[Any]) -> NDArray[np.int64]:
    """Map values to int64 keys in the same order. Both zeros get one key, and so do all NaNs."""
    if values.dtype.kind != "f":
        return (
            (values ^ np.uint64(2**63)).view(np.int64)
            if values.dtype == np.uint64
            else values.astype(np.int64)
        )
    magnitudes = np.abs(values.astype(np.float64)).view(np.int64)
    return np.where(np.isnan(values), 2**63 - 1, np.where(values < 0, -magnitudes, magnitudes))
