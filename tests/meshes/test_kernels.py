"""The kernels for a mesh: the reference against plain loops, and the native ones against its bits."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes.shapes import CORNERS, CUBE, geometry, touches
from support import SAMPLES, assert_same_bits

from voxcli.backends.triangles import Measure, Triangles

SHAPE = (4, 3, 5)
# Many lie on borders, repeat, or stick out of the grid.
COORDINATES = st.one_of(
    st.integers(-2, 12).map(lambda half: half / 2), st.floats(-2, 7).map(lambda x: round(x, 9))
)
SOUPS = st.lists(st.tuples(*[COORDINATES] * 9), min_size=1, max_size=3)
seeded = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def native():
    pytest.importorskip("_voxcli_kernels")
    from voxcli.backends.native_triangles import NativeTriangles

    return NativeTriangles


def made(kind, soup, threads=1):
    xyz = np.reshape(soup, (-1, 3)).astype(float)
    return kind(xyz.T, np.arange(len(xyz), dtype=np.int32).reshape(-1, 3), threads)


@seeded
@given(SOUPS)
def test_the_pieces_are_in_the_cells_that_a_triangle_touches(soup):
    triangles = made(Triangles, soup)
    pieces, points = triangles.pieces(SHAPE, 0), np.reshape(soup, (-1, 3, 3))
    found = [
        (number, *cell)
        for cell, number in zip(pieces["cell"].tolist(), pieces["triangle"].tolist(), strict=True)
    ]
    assert len(set(found)) == len(found)
    for number, cell in itertools.product(range(len(soup)), itertools.product(*map(range, SHAPE))):
        has_a_corner = (np.floor(points[number]) == cell).all(axis=1).any()
        must = has_a_corner or touches(points[number], cell, -1e-9)
        may = touches(points[number], cell, 1e-7)
        assert must <= ((number, *cell) in found) <= may
    second, third = triangles.weights(pieces)
    weights = np.column_stack([1 - second - third, second, third])
    assert (weights > -1e-9).all()
    places = np.einsum("sc,sca->sa", weights, points[pieces["triangle"]])
    assert (np.abs(places - pieces["cell"] - 0.5) < 0.5 + 1e-6).all()


@seeded
@given(SOUPS)
def test_the_native_kernels_give_the_references_bits(native, soup):
    ours, reference = made(native, soup), made(Triangles, soup)
    pieces = reference.pieces(SHAPE, 0)
    assert ours.pieces(SHAPE, 0).tobytes() == pieces.tobytes()
    assert_same_bits(ours.weights(pieces), reference.weights(pieces))
    assert ours.bounds() == reference.bounds()
    assert ours.expected_pieces(SHAPE) == pytest.approx(reference.expected_pieces(SHAPE))


@pytest.mark.parametrize(("threads", "expected"), [(1, 0), (1, 1e5), (3, 3e6)])
def test_neither_the_threads_nor_the_room_change_the_pieces(native, threads, expected):
    soup = np.random.default_rng(0).uniform(-5, 45, (300, 9))
    pieces = made(Triangles, soup).pieces((40,) * 3, 0)
    assert made(native, soup, threads).pieces((40,) * 3, expected).tobytes() == pieces.tobytes()
    assert (
        0.9
        < made(native, soup / 2 + 5).expected_pieces((40,) * 3)
        / len(made(native, soup / 2 + 5).pieces((40,) * 3, 0))
        < 1.1
    )


def test_measuring_gives_the_references_bits(native):
    soup, measures = np.random.default_rng(1).normal(size=(99, 9)), [Measure(1e-9, -0.3, 0.1, 2, 0, 7)] * 3
    both = made(native, soup), made(Triangles, soup)
    for triangles in both:
        triangles.measure(measures)
        assert_same_bits(
            triangles.axes.T.ravel(), np.array([measures[0].of(value) for value in soup.ravel()], float)
        )


@pytest.mark.parametrize("level", [-0.001, 0.01, 0.5, 0.93])
def test_the_winding_numbers_are_libigls(native, level):
    igl, (xyz, triangles) = pytest.importorskip("igl"), geometry(SAMPLES / "shapes/vase.obj")
    points = np.random.default_rng(2).uniform((-0.4, -0.4, -0.1), (0.4, 0.4, 1.2), (2000, 3))
    expected = igl.winding_number(xyz, triangles.astype(np.int64), points) > level
    assert 0 < expected.sum() < len(points)
    for kind in (native, Triangles):
        np.testing.assert_array_equal(kind(xyz.T, triangles).winds_around(points, level), expected)


def test_the_bindings_check_their_arguments(native):
    cube = native(CORNERS.T, CUBE.astype(np.int32))
    pieces = cube.pieces(SHAPE, 0).copy()
    pieces["triangle"][0] = 12
    for wrong in (
        lambda: native(CORNERS.T, CUBE.astype(np.int32) + 1),
        lambda: native(CORNERS.T, CUBE.astype(np.int32) - 1),
        lambda: native([np.zeros(8), np.zeros(8), np.zeros(7)], CUBE.astype(np.int32)),
        lambda: cube.pieces((0, 1, 1), 0),
        lambda: cube.weights(pieces),
    ):
        with pytest.raises(ValueError):
            wrong()
