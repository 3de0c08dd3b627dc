"""The five operators on every backend, against plain loops."""

import math

import numpy as np
import oracle
import pytest
from backends.allowances import assert_same_sums
from clouds import scenes
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

import voxcli
from voxcli import ops

seeds = st.integers(0, 2**32 - 1).map(np.random.RandomState)
index_types = st.sampled_from([np.int32, np.int64])


@given(scenes())
def test_dynamic_voxelize(backend, scene):
    cells = oracle.cells(scene.points, scene.size, scene.box)
    expected = np.array([cell[::-1] if cell else (-1, -1, -1) for cell in cells], np.int32).reshape(-1, 3)
    assert_same_bits(
        ops.dynamic_voxelize(scene.points, voxcli.Grid(scene.size, scene.box), backend=backend), expected
    )


@given(
    seeds,
    st.sampled_from([[], [0], [0, 3, 0, 0, 1, 0], [1] * 40, [1500, 2, 1030]]),
    st.sampled_from([1, 3, 4, 5, 19]),
    index_types,
)
def test_scatter_sum(backend, random, sizes, channels, index_type):
    features = (random.randn(50, channels) * 10.0 ** random.randint(-3, 4, (50, channels))).astype(np.float32)
    order = random.randint(0, 50, sum(sizes)).astype(index_type)
    starts = (np.cumsum(sizes) - sizes).astype(index_type)
    expected, terms = np.zeros((2, len(sizes), channels), np.float32)
    for row, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        for point in order[start : start + size]:
            expected[row] += features[point]
            terms[row] += np.abs(features[point])
    assert_same_sums(backend, ops.scatter_sum(features, starts, order, backend=backend), expected, terms)


@pytest.mark.parametrize("place", [0, 1023, 1024, 1499, 1500, 2099])
def test_scatter_sum_gives_one_kind_of_nan(backend, place):
    features = np.ones((2100, 4), np.float32)
    features[place, 1] = -np.nan
    expected = np.float32([[0] * 4, [1500] * 4, [600] * 4])
    expected[1 if place < 1500 else 2, 1] = np.nan
    assert_same_bits(ops.scatter_sum(features, [0, 0, 1500], np.arange(2100), backend=backend), expected)


@given(scenes())
def test_the_operators_chained_give_voxelize(backend, scene):
    grid = voxcli.Grid(scene.size, scene.box)
    cells = ops.dynamic_voxelize(scene.points, grid, backend=backend)
    order = np.lexsort(cells.T[::-1])
    order = order[cells[order, 0] >= 0]
    coords, starts = np.unique(cells[order], axis=0, return_index=True)
    result = voxcli.voxelize(scene.points, grid, backend=backend)
    assert_same_bits(coords, result.coords)
    assert_same_bits(ops.scatter_sum(scene.points, starts, order, backend=backend), result.features)


@given(
    seeds,
    st.integers(1, 5),
    st.sampled_from(["replace", "add", "multiply"]),
    st.sampled_from([np.float32, np.float32, np.float16, np.int32, np.int64, np.int8, np.uint8, np.uint32]),
    index_types,
    st.booleans(),
)
def test_scatter(backend, random, dimensions, mode, dtype, index_type, scalar):
    axis = random.randint(-dimensions, dimensions)
    shape = random.randint(1, 4, dimensions)
    index_shape = random.randint(1, shape + 1)
    index_shape[axis] = random.randint(0, 8)
    target = (random.rand(*shape) * 9).astype(dtype)
    index = random.randint(0, shape[axis], index_shape).astype(index_type)
    floats = np.dtype(dtype).kind == "f"
    source = (1.1 if floats else 3) if scalar else (random.rand(*index_shape + 1) * 3).astype(dtype)

    expected = target.astype(np.float32 if scalar and floats else dtype)
    for position in np.ndindex(index.shape):
        place = list(position)
        place[axis] = index[position]
        old, value = expected[tuple(place)], expected.dtype.type(source if scalar else source[position])
        with np.errstate(over="ignore"):
            expected[tuple(place)] = {"replace": value, "add": old + value, "multiply": old * value}[mode]
    before = target.copy()
    assert_same_bits(ops.scatter(target, axis, index, source, mode, backend=backend), expected.astype(dtype))
    assert_same_bits(target, before)


@pytest.mark.parametrize("wrong", [-1, 3, 2**40])
def test_an_index_out_of_bounds_is_an_error(backend, wrong):
    values = np.ones((3, 2), np.float32)
    with pytest.raises(voxcli.DataError, match=f"index holds {wrong}.*0 to 2"):
        ops.scatter(values, 0, [[0, wrong]], 1.0, "add", backend=backend)
    with pytest.raises(voxcli.DataError, match=f"order holds {wrong}"):
        ops.scatter_sum(values, [0], [1, wrong], backend=backend)


@given(
    seeds,
    st.sampled_from([(), (0,), (5,), (2, 3)]),
    st.sampled_from([0, 1, 4, 8, 31, 32, 33, 100, 1000]),
    st.sampled_from([np.float16, np.float32]),
)
def test_sum_last_axis(backend, random, leading, length, dtype):
    values = random.randn(*leading, length).astype(dtype)
    sums = ops.sum_last_axis(values, backend=backend)
    for position in np.ndindex(leading):
        exact = math.fsum(values[position].tolist())
        assert abs(float(sums[position]) - exact) <= abs(exact) * np.finfo(dtype).eps + length * 1e-7
    assert (sums.dtype, sums.shape) == (dtype, leading)
    terms = np.abs(values).sum(-1, np.float64)
    assert_same_sums(backend, sums, ops.sum_last_axis(values, backend="numpy"), terms)


def test_float16_sums_accumulate_in_float32(backend):
    # In float16, 2048 + 1 is 2048.
    values = np.array([2048] + [1] * 3200, np.float16)
    assert ops.sum_last_axis(values, backend=backend) == 5248


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_trunc(backend, dtype):
    values = np.array([0.0, -0.0, 0.9, -0.9, 1.5, -2.5, 1023.5, 60000, np.inf, -np.inf, 6e-8, np.nan], dtype)
    expected = np.array([0.0, -0.0, 0.0, -0.0, 1, -2, 1023, 60000, np.inf, -np.inf, 0, np.nan], dtype)
    whole = ops.trunc(values.reshape(3, 4).T, backend=backend).T.ravel()
    assert_same_bits(whole[:-1], expected[:-1])
    assert np.isnan(whole[-1])


def test_trunc_passes_integers_through(backend):
    values = np.array([2**62 + 1, -5])
    whole = ops.trunc(values, backend=backend)
    assert_same_bits(whole, values)
    assert not np.shares_memory(whole, values)


ONES = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.scatter_sum(ONES, [1], [0, 1]), "exclusive prefix sum"),
        (lambda: ops.scatter_sum(ONES, [0, 2, 1], [0, 1]), "exclusive prefix sum"),
        (lambda: ops.scatter_sum(ONES, [0, 3], [0, 1]), "exclusive prefix sum"),
        (lambda: ops.scatter_sum(ONES, [0], [0.5]), "order has type float64"),
        (lambda: ops.scatter(ONES, 2, [[0]], 1), "axis cannot be 2"),
        (lambda: ops.scatter(ONES, 0, [0], 1), "index has 1 dimensions"),
        (lambda: ops.scatter(ONES, 0, [[0, 0, 0]], 1), "no larger than target"),
        (lambda: ops.scatter(ONES, 0, [[0]] * 3, ONES), "source at least as large"),
        (lambda: ops.scatter(ONES, 0, [[0]], 1, "max"), "choose from replace"),
        (lambda: ops.scatter(ONES.astype(np.int8), 0, [[0]], 2.5), "not a value of int8"),
        (lambda: ops.scatter(ONES.astype(np.int8), 0, [[0]], 300), "not a value of int8"),
        (lambda: ops.sum_last_axis(np.float32(1)), "0 dimensions"),
        (lambda: ops.dynamic_voxelize(ONES, voxcli.Grid(1)), r"\[N, >=3\]"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(voxcli.VoxcliError, match=message):
        call()
