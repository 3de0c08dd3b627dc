"""Downsampling heeds a file's decimals, fields that belong together, and flags."""

import collections
import math
from fractions import Fraction
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxcli
from voxcli.streaming import budget


@pytest.fixture(params=["in memory", "streamed", "as one large voxel"])
def route(request, monkeypatch):
    if request.param == "as one large voxel":
        monkeypatch.setattr(budget, "MOST_SLAB_ROWS", 2)
        monkeypatch.setattr(budget, "MOST_CHUNK_ROWS", 1)
    return () if request.param == "in memory" else ("--memory-limit", "100G")


def save(name, hundredths, offsets=(0, 0, 0)):
    """Points whose coordinates are whole hundredths."""
    if name.endswith(".las"):
        layout = laspy.LasHeader(point_format=0)
        layout.scales, layout.offsets = np.full(3, 0.01), np.array(offsets, float)
        las = laspy.LasData(layout)
        las.X, las.Y, las.Z = (hundredths - 100 * np.array(offsets)).T
        return las.write(name)
    header = {
        "txt": "x y z\n",
        "ply": f"ply\nformat ascii 1.0\nelement vertex {len(hundredths)}\n"
        + "".join(f"property float {axis}\n" for axis in "xyz")
        + "end_header\n",
        "pcd": f"FIELDS x y z\nWIDTH {len(hundredths)}\nDATA ascii\n",
    }[name[-3:]]
    rows = (" ".join(f"{value / 100:.2f}" for value in row) + "\n" for row in hundredths.tolist())
    Path(name).write_text(header + "".join(rows))


@pytest.mark.parametrize("limit", [(), ("--memory-limit", "100G")])
@pytest.mark.parametrize("corner", [(446835, 5379675, 0), (-2, -3, 0)])
@pytest.mark.parametrize("name", ["a.las", "a.txt", "a.ply", "a.pcd"])
def test_a_surveyed_grid_keeps_every_point(cli, name, corner, limit):
    steps = np.array([(x, y, 30) for y in range(0, 500, 10) for x in range(0, 500, 10)])
    save(name, steps + 100 * np.array(corner), corner if corner[0] > 0 else (900_000, 0, 0))
    report = cli(
        "downsample", name, "--voxel-size", 0.1, "--keep", "center", "-o", "b.npy", *limit, "--json"
    ).json
    assert report["voxels"] == len(voxcli.downsample(voxcli.read(name), 0.1).cloud) == 2500
    np.testing.assert_allclose(
        voxcli.read("b.npy").table("xyz", float), steps / 100 + corner + 0.05, atol=1e-5, rtol=0
    )


@given(
    name=st.sampled_from(["a.las", "a.txt", "a.ply"]),
    size=st.sampled_from([1, 3, 5, 10, 70]),
    origin=st.sampled_from([0, 7, -33]),
    corner=st.sampled_from([0, -40, 44683500]),
    points=st.lists(st.tuples(*[st.integers(0, 70)] * 3), min_size=1, max_size=30),
    boxed=st.booleans(),
)
def test_cells_are_those_of_exact_decimals(cli, name, size, origin, corner, points, boxed):
    corner = 0 if name == "a.ply" and corner > 0 else corner
    points, origin = np.array(points) + corner, origin + corner
    save(name, points)
    box = (*[origin / 100] * 3, *[(origin + 9 * size) / 100] * 3)
    grid = voxcli.Grid(size / 100, box) if boxed else voxcli.Grid(size / 100, origin=box[:3])
    cells = [
        tuple(math.floor(Fraction(value - origin, size)) for value in row[::-1]) for row in points.tolist()
    ]
    kept = sorted({cell for cell in cells if not boxed or all(0 <= one < 9 for one in cell)})
    found = voxcli.downsample(voxcli.read(name), grid, point_map=True).point_to_voxel
    assert found.tolist() == [kept.index(cell) if cell in kept else -1 for cell in cells]


def test_voxelize_keeps_the_frameworks_rule_and_far_points_still_have_cells():
    assert len(voxcli.voxelize(np.array([[0.2, 0, 0], [0.3, 0, 0]]), voxcli.Grid(0.1), dtype="float64")) == 1
    assert len(voxcli.downsample(np.full((2, 3), 3.3e30), 0.1).cloud) == 1


def thinned(cli, route, *options, **fields):
    """The fields of the one point that is left."""
    rows = len(next(iter(fields.values())))
    fields = {**dict.fromkeys("xyz", np.full(rows, 0.5)), **fields}
    np.save("a.npy", np.rec.fromarrays(list(fields.values()), names=list(fields)))
    ran = cli("downsample", "a.npy", "--voxel-size", 1, "-o", "b.csv", "--overwrite", *options, *route)
    assert ran.status == 0 and "warning" not in ran.err, ran.err
    return np.loadtxt("b.csv", delimiter=",", skiprows=1)[3:].tolist()


@pytest.mark.parametrize("names", [("rot_0", "rot_1", "rot_2", "rot_3"), ("qx", "qy", "qz", "qw")])
def test_opposite_quaternions_are_one_rotation(cli, route, names):
    turn = np.array([0.5, -0.5, 0.5, 0.5])
    assert (
        thinned(cli, route, **dict(zip(names, np.array([turn, -turn] * 2).T, strict=True))) == turn.tolist()
    )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize(
    "colours",
    [
        [(255, 0, 0, 1), (0, 255, 0, 2), (0, 0, 255, 3)],
        [(9, 1, 1, 5), (1, 9, 2, 6), (1, 2, 9, 6), (9, 1, 1, 5), (1, 9, 9, 6)],
    ],
)
def test_a_vote_on_colour_gives_a_real_one(cli, route, dtype, colours):
    fields = dict(zip(("red", "green", "blue", "alpha"), np.array(colours, dtype).T, strict=True))
    found = tuple(thinned(cli, route, "--rule", "red=vote,green=vote,blue=vote", **fields))
    votes = collections.Counter(colours)
    assert votes[found] == max(votes.values())


def test_a_packed_colour_is_not_averaged(cli, route):
    packed = np.array([0x00FF0000, 0x000000FF, 0x0000FF00], "u4").view("f4")
    assert np.float32(thinned(cli, route, rgb=packed)[0]) == packed[0]


@pytest.mark.parametrize(("rule", "red"), [("mean", 150), ("min", 100), ("first", 200), ("median", 100)])
def test_invalid_values_take_no_part(cli, route, rule, red):
    colour = dict.fromkeys(("red", "green", "blue"), np.uint8([0, 200, 0, 100]))
    flags = {"isColorInvalid": np.uint8([1, 0, 1, 0]), "isIntensityInvalid": np.uint8([1, 1, 1, 1])}
    found = thinned(cli, route, "--rule", f"red={rule}", **colour, intensity=np.arange(4.0), **flags)
    assert found == [red, 150, 150, 1.5, 0, 1]


def test_a_scan_with_no_flag_is_valid(cli):
    pytest.importorskip("pye57")
    from e57_files import at, coloured, write_e57

    flagged = {**at(0.5), **coloured((0, 0, 0)), "isColorInvalid": [1]}
    write_e57("a.e57", {"points": flagged}, {"points": {**at(0.5), **coloured((200, 100, 50))}})
    assert voxcli.downsample(voxcli.read("a.e57"), 1).cloud.table(("red", "green", "blue"), int).tolist() == [
        [200, 100, 50]
    ]
    result = voxcli.voxelize("a.e57", voxcli.Grid(1), reduce="mean", features="red,green,blue")
    assert (result.features.tolist(), result.counts.tolist()) == ([[200, 100, 50]], [2])


def test_float16_centres_stay_in_their_voxels():
    cloud = voxcli.downsample(np.full((1, 3), 200, np.float16), 1 / 32, keep="center").cloud
    assert cloud["x"].tolist() == [200 + 1 / 64]


def coloured(path):
    channels = {"red": np.uint8([10, 110, 210]), "green": np.uint8([60] * 3), "blue": np.uint8([70] * 3)}
    voxcli.write(voxcli.Cloud({axis: np.float32([0.1, 0.2, 0.3]) for axis in "xyz"} | channels), path)


def test_a_percentile_of_a_colour_is_a_colour(cli):
    coloured("a.las")
    cli("downsample", "a.las", "--voxel-size", 1, "--rule", "red=p75", "-o", "b.las")
    before, after = laspy.read("a.las"), laspy.read("b.las")
    assert after.red.tolist() == [round(np.percentile(before.red, 75))]
    assert not list(after.point_format.extra_dimension_names)


@pytest.mark.parametrize("word", ["sum", "prod", "std"])
def test_a_rule_that_gives_no_colour_is_refused(cli, word):
    coloured("a.ply")
    ran = cli("downsample", "a.ply", "--voxel-size", 1, "--rule", f"red={word}", "-o", "b.ply")
    assert f"voxelize --stats red:{word}" in ran.err
    assert not Path("b.ply").exists()
