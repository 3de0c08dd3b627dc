"""The segmentation libraries' voxelizers, against plain loops."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from voxcli import VoxcliError, compat

clouds = arrays("f4", st.tuples(st.integers(1, 40), st.just(3)), elements=st.floats(-1, 1, width=32))
POINTS = np.random.RandomState(0).uniform(-1, 1, (200, 3)).astype("f4")


def cells_of(points, size):
    return [tuple(math.floor(value / size) for value in point) for point in points.tolist()]


@given(clouds, st.sampled_from([0.1, 0.25, 1]))
def test_torchsparse(points, size):
    cells = cells_of(points, size)
    distinct = sorted(set(cells))
    found, index, inverse = compat.sparse_quantize(points, size, return_index=True, return_inverse=True)
    assert found.dtype == np.int32 and list(map(tuple, found.tolist())) == distinct
    assert index.tolist() == list(map(cells.index, distinct))
    assert inverse.tolist() == list(map(distinct.index, cells))


@given(clouds)
def test_minkowski_engine(points):
    pytest.importorskip("torch")
    cells, labels = cells_of(points, 0.5), np.arange(len(points)) // 9
    distinct = list(dict.fromkeys(cells))
    own = [{label for label, cell in zip(labels, cells, strict=True) if cell == one} for one in distinct]
    found, features, voted, inverse = compat.minkowski.sparse_quantize(
        points, points, labels, quantization_size=0.5, return_inverse=True
    )
    assert list(map(tuple, found.tolist())) == distinct
    assert features.tolist() == points[list(map(cells.index, distinct))].tolist()
    assert voted.tolist() == [min(some) if len(some) == 1 else -100 for some in own]
    assert inverse.tolist() == list(map(distinct.index, cells))


def members():
    found = collections.defaultdict(list)
    for row, cell in enumerate(cells_of(POINTS, 0.7)):
        found[tuple(value + 2 for value in cell)].append(row)
    return found


def sample():
    return {"coord": POINTS, "segment": np.arange(len(POINTS)), "name": "room"}


def test_grid_sample_draws_every_point_in_training():
    np.random.seed(0)
    sampler, drawn = compat.GridSample(0.7, return_grid_coord=True, return_inverse=True), set()
    for _ in range(200):
        out, own = sampler(sample()), members()
        cells = list(map(tuple, out["grid_coord"].tolist()))
        assert sorted(cells) == sorted(own) and out["name"] == "room"
        assert all(row in own[cell] for row, cell in zip(out["segment"], cells, strict=True))
        assert out["inverse"][out["segment"]].tolist() == list(range(len(cells)))
        drawn.update(out["segment"])
    assert len(drawn) == len(POINTS)


def test_grid_sample_cycles_in_testing():
    own, fragments = members(), compat.GridSample(0.7, mode="test", return_grid_coord=True)(sample())
    assert len(fragments) == max(map(len, own.values()))
    for turn, part in enumerate(fragments):
        rows = [own[tuple(cell)] for cell in part["grid_coord"].tolist()]
        assert part["index"].tolist() == part["segment"].tolist() == [some[turn % len(some)] for some in rows]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4"])
@pytest.mark.parametrize("size", [0.02, np.float32(0.02), np.float16(0.02), [0.02] * 3])
def test_grid_sample_divides_in_the_type_that_numpy_chooses(dtype, size):
    """Points on the borders, where float32 and float64 disagree. NumPy 1 and 2 choose differently."""
    coord = (np.random.RandomState(0).randint(-200, 200, (500, 3)) * 0.02).astype(dtype)
    steps = coord / np.array(size)
    cells = np.floor(steps).astype(np.int64)
    steps -= cells.min(0)
    cells -= cells.min(0)
    sampler = compat.GridSample(size, return_inverse=True, return_grid_coord=True, return_displacement=True)
    out = sampler({"coord": coord, "segment": np.arange(len(coord))})
    assert out["grid_coord"][out["inverse"]].tolist() == cells.tolist()
    assert out["displacement"].tolist() == (steps - cells - 0.5)[out["segment"]].tolist()


@pytest.mark.parametrize("labelled", [[], [199, 3, 4, 50]])
def test_grid_sample_s_inverse_follows_the_rows_that_labelled_points_add(labelled):
    sampler = compat.GridSample(0.7, return_inverse=True, return_grid_coord=True)
    out = sampler(sample() | {"sampled_index": np.array(labelled)})
    assert out["segment"][out["sampled_index"]].tolist() == sorted(labelled)
    for cell, rows in members().items():
        (row,) = set(out["inverse"][rows].tolist())
        assert out["segment"][row] in rows and tuple(out["grid_coord"][row]) == cell


def test_points_that_are_not_finite_are_refused():
    with pytest.raises(VoxcliError, match="not finite"):
        compat.sparse_quantize(np.array([[0, 0, 0], [np.nan, 0, 0]]), 1)
