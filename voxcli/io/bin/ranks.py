"""Ranks of values, and how much of their variance a period leaves unexplained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """The number of smaller values for each value. Searching in sorted order is three times as fast."""
    order, ranks = values.argsort(), np.empty(len(values))
    ascending = values[order]
    ranks[order] = ascending.searchsorted(ascending)
    return ranks


def middle_ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1. Equal values share the middle of their ranks."""
    ascending = np.sort(values, axis=None)
    return (ascending.searchsorted(values) + ascending.searchsorted(values, "right")) / (2 * values.size)


def ranked(values: NDArray[Any]) -> NDArray[np.float64]:
    """Windows of values ranked by value, and then the same windows by magnitude."""
    return np.concatenate([_ranks(values.ravel()), _ranks(np.abs(values).ravel())]).reshape(
        -1, values.shape[1]
    )


def unexplained(ranks: NDArray[np.float64], period: int) -> float:
    """The sum of squares left after each window's mean for each position in the period is taken out."""
    length = ranks.shape[1]
    padded = np.zeros((len(ranks), -(-length // period) * period))
    padded[:, :length] = ranks
    sums = padded.reshape(len(ranks), -1, period).sum(axis=1)[:, :length]
    counts = np.bincount(np.arange(length) % period)
    return float(np.vdot(ranks, ranks)) - float(np.vdot(sums, sums / counts))


def unexplained_by(values: NDArray[np.float32], periods: Sequence[int]) -> Sequence[float]:
    if (kernels := backends.shared("auto", None).scan_kernels) is not None:
        return kernels.unexplained_by_periods(values, periods)
    ranks = ranked(values)
    return [unexplained(ranks, period) for period in periods]
