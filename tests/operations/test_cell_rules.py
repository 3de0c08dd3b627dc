"""Nearest cells, cylindrical cells and clamping, on every route and backend."""

import math
import pickle

import numpy as np
import pytest
from backends.conftest import backend  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

import voxcli
from voxcli.support.polar import to_polar

CUBES, WEDGES = ((1, 2, 1), (-4, -4, -2, 4, 4, 2)), ((1, 0.5, 1), (0, -3, -2, 6, 3, 2))
RULES = {
    "nearest": (CUBES, {"rounding": "nearest"}),
    "nearest, fitted": ((CUBES[0], None), {"rounding": "nearest"}),
    "clamp": (CUBES, {"clamp": True}),
    "cylindrical": (WEDGES, {"coordinates": "cylindrical"}),
    "cylindrical, fitted": ((WEDGES[0], None), {"coordinates": "cylindrical"}),
    "all": (WEDGES, {"coordinates": "cylindrical", "clamp": True, "rounding": "nearest"}),
}
each_rule = pytest.mark.parametrize("rule", RULES)
# Quarters: many are ties, and sums are exact in any order.
POINTS = (np.random.RandomState(0).randint([-24, -24, -11, 0], [24, 24, 11, 4], (500, 4)) / 4).astype("f4")
POINTS[:3, :3] = [0, 0, 0], [np.nan, 0, 0], [np.inf, 1, 1]


def members(rule):
    """The rows of each (z, y, x), by a plain loop."""
    (size, box), options = RULES[rule]
    whole, cells = round if "rounding" in options else math.floor, {}
    for row, (x, y, z, _) in enumerate(POINTS.tolist()):
        if math.isfinite(x):
            point = (math.hypot(x, y), math.atan2(y, x), z) if "coordinates" in options else (x, y, z)
            cells[row] = [whole((point[a] - (box[a] if box else 0)) / size[a]) for a in range(3)]
    lowest, found = np.min(list(cells.values()), 0), {}
    for row, cell in cells.items():
        cell = cell if box else cell - lowest
        inside = np.clip(cell, 0, np.subtract(box[3:], box[:3]) / size - 1) if box else cell
        if "clamp" in options or np.array_equal(inside, cell):
            found.setdefault(tuple(map(int, inside[::-1])), []).append(row)
    return dict(sorted(found.items()))


def assert_right(result, rule):
    expected = members(rule)
    assert result.coords.tolist() == list(map(list, expected))
    assert_same_bits(result.features, [POINTS[rows].sum(0) for rows in expected.values()])
    assert result.meta["dropped"]["non_finite"] == 2


def flags(rule):
    (size, box), options = RULES[rule]
    grid = {"voxel-size": size, **({"range": box} if box else {})}
    typed = [f"--{name}={','.join(map(str, value))}" for name, value in grid.items()]
    return typed + [f"--{name}" + ("" if value is True else f"={value}") for name, value in options.items()]


@each_rule
@pytest.mark.parametrize("kind", ["array", "tensor"])
def test_python(backend, rule, kind):  # noqa: F811
    wrap = np.asarray if kind == "array" else pytest.importorskip("torch").from_numpy
    voxelizer = voxcli.Voxelizer(voxcli.Grid(*RULES[rule][0]), backend=backend, **RULES[rule][1])
    assert_right(pickle.loads(pickle.dumps(voxelizer))(wrap(POINTS)), rule)


@each_rule
@pytest.mark.slow
def test_files_streams_and_batches(cli, every_strategy, rule):
    np.save("scan.npy", POINTS)
    every_strategy("voxelize", "scan.npy", *flags(rule), "--point-map")
    assert_right(voxcli.load("out/a.npz"), rule)
    assert cli("batch", "scan.npy", "-o", "many", *flags(rule), "--point-map").status == 0
    assert cli("diff", "out/a.npz", "many/scan.npz").status == 0
    assert cli("survey", "scan.npy", *flags(rule), "--json").json["grids"][0]["dropped"]["non_finite"] == 2
    every_strategy("downsample", "scan.npy", *flags(rule), "--keep", "first", "--source-rows", output="a.csv")
    assert np.load("out/a.source_rows.npy").tolist() == [rows[0] for rows in members(rule).values()]


@each_rule
def test_centres_are_cartesian(cli, rule):
    (size, _), options = RULES[rule]
    np.save("scan.npy", POINTS[3:])
    cli("voxelize", "scan.npy", *flags(rule), "--point-map", "-o", "a.npz")
    cli("downsample", "scan.npy", *flags(rule), "--keep", "center", "-o", "a.npy")
    result = voxcli.load("a.npz")
    kept = result.point_to_voxel >= 0
    x, y, z = np.array([POINTS[3:][kept, :3], result.centers()[result.point_to_voxel[kept]]]).T
    axes = [np.hypot(x, y), np.arctan2(y, x), z] if "coordinates" in options else [x, y, z]
    for values, step in zip(axes, size, strict=True) if "clamp" not in options else ():
        away = np.abs(values[:, 0] - values[:, 1])
        assert np.minimum(away, abs(away - 2 * math.pi)).max() == pytest.approx(step / 2, abs=0.01)
    np.testing.assert_allclose(np.load("a.npy")[:, :3], result.centers(), atol=1e-6)


def test_messages_speak_of_radius_and_angle(cli, every_strategy):
    np.save("scan.npy", np.array([[0, 2, 0]], "f4"))
    grid = ("--coordinates", "cylindrical", "--voxel-size", 1, "--range", "5,0,0,9,2.2,1")
    said = every_strategy("voxelize", "scan.npy", *grid).err
    assert "angle = 2 instead of 2.2" in said and "spans 2,1.571,0," in said.replace(", ", ",")
    assert "(radius, angle, z)" in cli("info", "out/a.npz").out


def test_diff_names_the_rule(cli):
    np.save("scan.npy", POINTS)
    cli("voxelize", "scan.npy", *flags("nearest"), "-o", "a.npz")
    cli("voxelize", "scan.npy", *flags("nearest")[:2], "-o", "b.npz")
    assert "rounding: nearest in A, floor in B" in cli("diff", "a.npz", "b.npz").out


@given(*[st.floats(-1e6, 1e6, width=32)] * 2)
def test_the_angle_is_the_true_one_rounded(x, y):
    _, angle = to_polar(np.array([x], "f4"), np.array([y], "f4"))
    assert_same_bits(angle, np.array([math.atan2(y, x)], "f4"))
