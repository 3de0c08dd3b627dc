"""Downsampling, against Open3D and known values. tests/aggregation has the rules' plain loops."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from support import SAMPLES

import voxcli
from voxcli import downsample
from voxcli.aggregation import in_memory
from voxcli.io.writing import write
from voxcli.steps.where import matching


def one_voxel(**fields):
    size = len(next(iter(fields.values())))
    return voxcli.Cloud(
        {**{axis: np.full(size, 0.5) for axis in "xyz"}, **{n: np.array(v) for n, v in fields.items()}}
    )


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


@pytest.mark.parametrize("keep", ["nearest", "last"])
def test_slabs_change_nothing(cli, data, monkeypatch, keep):
    asked = ("downsample", data / "las/autzen_trim.laz", "--voxel-size", 9, "--keep", keep, "--point-map")
    asked += ("--min-points", 2, "--where", "classification==1", "--json")
    whole = cli(*asked, "-o", "a.las").json
    monkeypatch.setattr(in_memory, "SLAB_POINTS", 9000)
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
