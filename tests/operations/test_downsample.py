"""Downsampling, against a plain loop and Open3D."""

import collections
import math
import statistics
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES

import voxcli
from voxcli import downsample
from voxcli.io.writing import write
from voxcli.operations.downsample import memory
from voxcli.steps.where import matching

coordinate = st.integers(-8, 8).map(lambda eighths: eighths / 8)
rows = st.lists(st.tuples(coordinate, coordinate, coordinate, st.integers(0, 5)), min_size=1, max_size=40)


def by_voxel(points, least=1):
    voxels = collections.defaultdict(list)
    for row, point in enumerate(points):
        voxels[tuple(map(math.floor, point[2::-1]))].append(row)
    return [voxels[cell] for cell in sorted(voxels) if len(voxels[cell]) >= least]


def one_voxel(**fields):
    size = len(next(iter(fields.values())))
    return voxcli.Cloud(
        {**{axis: np.full(size, 0.5) for axis in "xyz"}, **{n: np.array(v) for n, v in fields.items()}}
    )


@given(points=rows, least=st.integers(1, 3), keep=st.sampled_from(["first", "lowest", "highest", "nearest"]))
def test_real_points(points, least, keep):
    def cost(row, members):
        centroid = [sum(points[one][axis] for one in members) / len(members) for axis in range(3)]
        distance = sum((a - b) * (a - b) for a, b in zip(centroid, points[row], strict=False))
        return {"first": 0, "lowest": points[row][2], "highest": -points[row][2], "nearest": distance}[keep]

    voxels = by_voxel(points, least)
    expected = [min(members, key=lambda row: cost(row, members)) for members in voxels]
    result = downsample(np.array(points), 1, keep=keep, min_points=least, point_map=True)
    assert result.source_rows.tolist() == expected
    assert result.cloud["intensity"].tolist() == [points[row][3] for row in expected]
    owners = {row: voxel for voxel, members in enumerate(voxels) for row in members}
    assert result.point_to_voxel.tolist() == [owners.get(row, -1) for row in range(len(points))]


RULES = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
    "first": lambda values: values[0],
    "vote": lambda values: min(statistics.multimode(values)),
}


@given(points=rows, rule=st.sampled_from(sorted(RULES)))
def test_rules(points, rule):
    cloud = downsample(np.array(points), 1, keep="center", rules={"Intensity": rule}).cloud
    voxels = by_voxel(points)
    assert cloud["intensity"] == pytest.approx(
        [RULES[rule]([points[row][3] for row in one]) for one in voxels]
    )
    assert cloud["x"].tolist() == [math.floor(points[one[0]][0]) + 0.5 for one in voxels]


def test_each_kind_of_field():
    cloud = one_voxel(
        tree_id=[2, 2, 8],
        ring=[1.0, 7.0, 7.0],
        red=np.array([255, 255, 254], "u1"),
        gps_time=[300000001.25, 300000002.75, 300000002],
        t=[2**62 + 1, 2**62 + 2, 2**62 + 6],
        nx=[1.0, 0, 0],
        ny=[0.0, 1, 0],
        nz=[0.0, 0, 1],
        ReturnNumber=[3, 3, 1],
        NumberOfReturns=[4, 5, 1],
    )
    result = downsample(cloud, 1)
    values = [result.cloud[name].item() for name in cloud.names[3:]]
    assert values == [2, 7, 255, 300000002, 2**62 + 3, *[pytest.approx(3**-0.5)] * 3, 3, 4]
    assert all(result.cloud[name].dtype == cloud[name].dtype for name in cloud.names)


def test_centroids_match_open3d():
    open3d = pytest.importorskip("open3d")
    points = np.random.default_rng(0).random((5000, 3)) + np.array([500_000, 4_800_000, 100])
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    ours = downsample(theirs, voxcli.Grid(0.1, origin=points.min(axis=0) - 0.05)).cloud.table("xyz", float)
    expected = np.asarray(theirs.voxel_down_sample(0.1).points)
    np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(expected, axis=0), rtol=0, atol=1e-6)
    assert len(downsample(open3d.t.geometry.PointCloud.from_legacy(theirs), 1e6).cloud) == 1


def test_source_rows_and_point_map(cli):
    Path("a.csv").write_text("x,y,z\n" + "".join(f"{x},.5,.5\n" for x in (0.1, 1.5, 0.2, 0.9)))
    asked = ("downsample", "a.csv", "--voxel-size", 1, "--keep", "nearest", "--source-rows", "--point-map")
    assert "4 points, 4 kept, 2 voxels" in cli(*asked, "-o", "b.ply").out
    assert np.load("b.source_rows.npy").tolist() == [2, 1]
    assert np.load("b.point_to_voxel.npy").tolist() == [0, 1, 0, 0]
    assert (cli(*asked, "-o", "b.ply").status, cli(*asked, "-o", "b.foo").status) == (1, 2)


@pytest.mark.parametrize("target", [100, 5000, 60_000])
def test_target_points(cli, target):
    report = cli("downsample", SAMPLES / "street.bin", "--target-points", target, "--json").json
    assert report["voxels"] == pytest.approx(target, rel=0.02)


def test_an_unreachable_target_warns():
    assert "closest gives 3" in downsample(np.eye(3), target_points=50).warnings[0]


@pytest.mark.parametrize("keep", ["nearest", "centroid", "center"])
def test_slabs_change_nothing(cli, data, monkeypatch, keep):
    asked = ("downsample", data / "las/autzen_trim.laz", "--voxel-size", 9, "--keep", keep, "--point-map")
    asked += ("--min-points", 2, "--where", "classification==1", "--json")
    whole = cli(*asked, "-o", "a.las").json
    monkeypatch.setattr(memory, "SLAB_POINTS", 9000)
    sliced = cli(*asked, "-o", "b.las").json
    assert (sliced["grid"], sliced["dropped"], sliced["unit"]) == (whole["grid"], whole["dropped"], "foot")
    for suffix in ("las", "point_to_voxel.npy"):
        assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()


def test_tiles_with_their_own_offsets(cli):
    for name, x in (("a.las", 500_000.25), ("b.las", 501_000.75)):
        write(np.array([[x, 4_800_000.5, 10]]), name)
    assert cli("downsample", "a.las", "b.las", "--voxel-size", 0.01, "-o", "c.las").status == 0
    assert np.asarray(laspy.read("c.las").x) == pytest.approx([500_000.25, 501_000.75], abs=1e-6)
    assert "has the fields" in cli("downsample", "a.las", SAMPLES / "room.ply", "--voxel-size", 1).err


def test_degrees_warn(cli):
    write(np.random.default_rng(0).random((50, 3)) * [0.01, 0.01, 30] + [-123, 44, 100], "a.csv")
    assert "degrees" in cli("downsample", "a.csv", "--voxel-size", 0.5).err
    assert not cli("downsample", "a.csv", "--voxel-size", "1e-5,1e-5,1").err
    assert not cli("downsample", SAMPLES / "room.ply", "--voxel-size", 0.5).err


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("Class==2", [0, 1, 0]), ("class > -1 and i=0.1", [1, 0, 0]), ("class<2 || class>=3,i!=.1", [1, 0, 1])],
)
def test_where(expression, expected):
    cloud = one_voxel(i=np.array([0.1, 0.2, 0.3], "f4"), **{"class": np.array([1, 2, 3], "u1")})
    assert matching(cloud, expression).tolist() == expected


@pytest.mark.parametrize("expression", ["", "x", "x>1 and", "x>1 y>2", "print(1)", "x==y"])
def test_bad_where(expression):
    with pytest.raises(voxcli.UsageError, match="not understood"):
        matching(one_voxel(i=[1]), expression)


def test_a_configs_caps_and_shuffle_are_not_for_downsampling(tmp_path):
    points = np.repeat(np.eye(3), 2, axis=0)
    (tmp_path / "a.toml").write_text("max_points = 1\nmax_voxels = 1\nshuffle = 3\n")
    done = voxcli.downsample(points, 1, config=tmp_path / "a.toml", keep="first")
    assert len(done.warnings) == 3 and all("is not used" in warning for warning in done.warnings)
    assert (done.source_rows.tolist(), done.counts.tolist()) == ([0, 2, 4], [2, 2, 2])
