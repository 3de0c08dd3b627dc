"""A memory limit holds only if an accumulator takes no more than it says."""

import collections
import tracemalloc

import numpy as np
import pytest

import voxcli
from voxcli.aggregation.accumulators import Accumulators
from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import Extra, Vote
from voxcli.backends import registry
from voxcli.backends.base import RowRuns

POINTS = 300_000


def assert_votes_stay_within_their_bytes(labels, points_a_voxel, chunk):
    rows = np.arange(POINTS, dtype=np.int32) // points_a_voxel
    cloud = voxcli.Cloud(dict.fromkeys("xyz", np.zeros(chunk)))
    chunks = [Points(cloud, {"label": some}) for some in labels.reshape(-1, chunk)]
    winner = Vote(Extra("label"), labels.dtype.str)
    accumulators, claimed = Accumulators(chunks[0], registry.create("numpy"), 1), 0
    accumulators.start_pass([winner])
    tracemalloc.start()
    try:
        for points, own in zip(chunks, rows.reshape(-1, chunk), strict=True):
            accumulators.add(points, RowRuns(own), int(own[-1]) + 1)
            claimed = max(claimed, accumulators.bytes_for(int(own[-1]) + 1))
        accumulators.end_pass()
        assert tracemalloc.get_traced_memory()[1] <= claimed
    finally:
        tracemalloc.stop()
    expected = []
    for start in range(0, POINTS, points_a_voxel):
        votes = collections.Counter(labels[start : start + points_a_voxel].tolist())
        expected.append(min((-count, label) for label, count in votes.items())[1])
    assert accumulators.values(winner, np.arange(len(expected))).tolist() == expected


@pytest.mark.parametrize(("dtype", "kinds"), [("uint8", 20), ("int64", 10**9)])
@pytest.mark.parametrize("points_a_voxel", [2, 9, POINTS])
def test_contested_votes(dtype, kinds, points_a_voxel):
    labels = np.random.default_rng(0).integers(0, kinds, POINTS).astype(dtype)
    assert_votes_stay_within_their_bytes(labels, points_a_voxel, 3000)


def test_many_chunks_with_one_stray_label_each():
    assert_votes_stay_within_their_bytes((np.arange(POINTS) % 50 == 3).astype(np.uint8), 10, 50)
