"""The traversal rule, against exact geometry, on every kernel."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from backends.conftest import HOST_VARIANTS, use
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import backends
from voxcli.cloud import Sensors
from voxcli.grid import Lattice
from voxcli.operations.occupancy.mapper import Mapper
from voxcli.request import Request

STREET = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)


@pytest.fixture(scope="module", params=HOST_VARIANTS)
def backend(request):
    for name in use(request.param):
        yield backends.shared(name, None)


def unit(shape, dtype="float64"):
    return Lattice(dtype, (1.0,) * 3, (0.0,) * 3, (0, 0, 0), shape)


def traced(backend, lattice, sensors, points, threads=1):
    """`sensors` has one row, or one for each point."""
    mapper = Mapper(lattice, backend, Request(voxcli.Grid(1), threads=threads))
    sensors = np.array(sensors, np.float64).reshape(-1, 3)
    which = None if len(sensors) == 1 else np.arange(len(sensors))
    mapper.add(np.array(points, lattice.dtype).reshape(-1, 3), Sensors(sensors, which))
    return mapper.finish().state


def exact(shape, beams):
    """A beam changes its cell only on a border, so those moments and one between each two will do."""
    state = np.zeros(shape[::-1], np.uint8)

    def mark(position, value):
        x, y, z = cell = [math.floor(number) for number in position]
        if all(0 <= number < length for number, length in zip(cell, shape, strict=True)):
            state[z, y, x] = max(state[z, y, x], value)

    for sensor, point in beams:
        ends = [(Fraction(a), Fraction(b)) for a, b in zip(sensor, point, strict=True)]
        borders = {
            (n - a) / (b - a)
            for (a, b), cells in zip(ends, shape, strict=True)
            if a != b
            for n in range(cells + 1)
        }
        moments = sorted({0, 1} | {moment for moment in borders if 0 < moment < 1})
        for moment in moments + [Fraction(a + b, 2) for a, b in itertools.pairwise(moments)]:
            mark([a + (b - a) * moment for a, b in ends], 1)
        mark(point, 2)
    return state


def ticks(low, high, per_cell):
    return st.integers(low * per_cell, high * per_cell).map(lambda number: number / per_cell)


shapes = st.tuples(*[st.integers(1, 6)] * 3)
coarse = st.tuples(*[ticks(-3, 8, 1) | ticks(-3, 8, 2)] * 3)  # full of ties
fine = st.tuples(*[ticks(-2, 7, 65536)] * 3)
distant = st.tuples(*[ticks(-(2**25), 2**25, 65536) | ticks(0, 4, 2)] * 3)


@given(shapes, st.lists(st.tuples(coarse | fine, coarse | fine | distant), min_size=1, max_size=12))
def test_beams_cross_the_cells_that_exact_geometry_gives(backend, shape, beams):
    assert_same_bits(traced(backend, unit(shape), *zip(*beams, strict=True)), exact(shape, beams))
    for beam in beams:  # together, one beam can hide another's mistake
        assert_same_bits(traced(backend, unit(shape), *beam), exact(shape, [beam]))


@given(shapes, coarse | fine, distant | st.tuples(*[st.sampled_from([-8191, 0, 4096, 8191, 8192])] * 3))
def test_a_beam_from_far_away_through_the_grid(backend, shape, middle, way):
    beam = np.subtract(middle, way).tolist(), np.add(middle, way).tolist()
    assert_same_bits(traced(backend, unit(shape), *beam), exact(shape, [beam]))
    beam = list(middle), beam[1]
    assert_same_bits(traced(backend, unit(shape), *beam), exact(shape, [beam]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(
    shapes,
    st.tuples(*[ticks(0, 1, 2) | ticks(0, 1, 65536)] * 3),
    coarse | fine | st.tuples(*[ticks(-8200, 8200, 4) | ticks(0, 4, 2)] * 3),
    st.sampled_from([0, -3, 40]),
)
def test_beams_that_are_aimed_a_vector_at_a_time(backend, dtype, shape, share, point, corner):
    """That takes more beams than lanes, from one sensor inside the grid."""
    sensor = np.minimum(np.floor(np.multiply(share, shape) * 65536), np.multiply(shape, 65536) - 1) / 65536
    lattice = Lattice(dtype, (1.0,) * 3, (0.0,) * 3, (corner,) * 3, shape)
    state = traced(backend, lattice, sensor + corner, [np.add(point, corner)] * 17)
    assert_same_bits(state, exact(shape, [(sensor.tolist(), point)]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(4))
def test_each_lane_keeps_its_own_beam(backend, dtype, seed):
    """There are few enough beams that each has cells of its own."""
    sensor, points = (20.25, 19.0, 10.5), np.random.default_rng(seed).integers(-20, 200, (35, 3)) / 4
    expected = exact((40, 40, 20), [(sensor, point) for point in points.tolist()])
    assert_same_bits(traced(backend, unit((40, 40, 20), dtype), sensor, points), expected)


def test_every_tie_around_a_corner(backend):
    for way in itertools.product((-2, -1, 0, 1, 2), repeat=3):
        for back in (0, 1, 3):
            beam = [2 - back * step for step in way], [2 + 2 * step for step in way]
            expected = exact((4, 4, 4), [beam])
            for copies in (1, 17):
                assert_same_bits(traced(backend, unit((4, 4, 4)), beam[0], [beam[1]] * copies), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("far", [4e3, 1e12, 1e30, "largest"])
def test_a_far_point_frees_the_way_to_it(backend, dtype, far):
    far = float(np.finfo(dtype).max if far == "largest" else np.dtype(dtype).type(far))
    halves = Lattice(
        dtype, (0.5,) * 3, (0.0,) * 3, (0, 0, 0), (6, 6, 6)
    )  # the largest number overflows in cells
    sensor = (1.125, 1.0, 1.3125)
    points = [(far, 1, 1.3125), (far, 0.5, 1.3125), (-far, far, 0), (far, far, -far), (1, 1, -far)]
    for point in points:
        beam = [[Fraction(number) * 2 for number in end] for end in (sensor, point)]
        assert_same_bits(traced(backend, halves, sensor, [point] * 17), exact((6, 6, 6), [beam]))


def test_points_that_are_not_finite_have_no_beam(backend):
    mapper = Mapper(unit((3, 1, 1)), backend, Request(voxcli.Grid(1)))
    points = [[np.nan, 0, 0], [np.inf, 0.5, 0.5], [2, 0, -np.inf], [-7, 0.5, 0.5]]
    mapper.add(np.array(points), Sensors(np.full((1, 3), 0.5)))
    grid = mapper.finish()
    assert grid.state.tolist() == [[[1, 0, 0]]]
    assert grid.meta["dropped"] == {"non_finite": 3, "out_of_range": 1}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_a_scan_gives_the_references_bytes_on_any_thread_count(backend, dtype):
    lattice = Lattice(dtype, (0.4, 0.3, 0.2), (0.1, 0.0, 0.05), (-30, -60, -12), (120, 100, 16))
    points = STREET[::5, :3]
    sensors = np.array([[0, 0, 0], [-20, 3, 4], [50, 1, 0.2]])[np.arange(len(points)) // 3000 % 3]
    expected = traced(backends.create("numpy"), lattice, sensors, points)
    assert min(np.bincount(expected.ravel())) > 1000
    for threads in (1, 2, 7):
        assert_same_bits(traced(backend, lattice, sensors, points, threads), expected)


@pytest.mark.slow
def test_a_grid_of_more_cells_than_32_bits_count():
    pytest.importorskip("_voxcli_kernels")
    shape = (2048, 2048, 520)  # its pages are never touched
    state = traced(backends.create("cpu"), unit(shape), (2040.5, 2047.5, 519.5), (2044.5, 2047.5, 519.5))
    assert state[-1, -1, 2038:].tolist() == [0, 0, 1, 1, 1, 1, 2, 0, 0, 0]


def test_a_backend_without_the_kernel_says_so():
    class Older(backends.Backend):
        name = "older"
        voxelize = dynamic_voxelize = scatter_sum = scatter = sum_last_axis = trunc = None

    with pytest.raises(
        voxcli.BackendError, match="the older backend has no occupancy kernel; use --backend cpu"
    ):
        traced(Older(), unit((1, 1, 1)), (0, 0, 0), (1, 1, 1))
