"""What voxcli writes, read back by itself, laspy and Open3D."""

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import assert_same_bits

import voxcli
from voxcli import DataError
from voxcli.io.formats import WRITABLE
from voxcli.io.writing import write, write_chunks


def cloud_of(rows=1, **fields):
    return voxcli.Cloud({**{axis: np.arange(rows, dtype="f4") for axis in "xyz"}, **fields})


def colour(values, dtype):
    return dict(zip(("red", "green", "blue"), np.array([values], dtype).T, strict=True))


@pytest.mark.parametrize("suffix", ["ply", "pcd", "npy", "las", "csv"])
@given(values=arrays(st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]), st.integers(0, 9)))
def test_round_trip(tmp_path, suffix, values):
    write(
        cloud_of(len(values), Mass=values, ring=np.ones(len(values), "u1")),
        tmp_path / f"a.{suffix}",
        overwrite=True,
    )
    back = voxcli.read(tmp_path / f"a.{suffix}")["Mass"]
    np.testing.assert_array_equal(back.astype(values.dtype), values)
    assert suffix == "csv" or back.dtype == values.dtype


@pytest.mark.parametrize("suffix", WRITABLE)
def test_bytes_do_not_depend_on_chunks(tmp_path, suffix):
    ramp = np.arange(300, dtype="u2")
    cloud = cloud_of(300, red=ramp, green=ramp, blue=ramp, mass=np.sin(ramp))
    write(cloud, tmp_path / f"a.{suffix}")
    write_chunks(tmp_path / f"b.{suffix}", 300, lambda: cloud.parts(7), False)
    assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
@pytest.mark.parametrize(
    ("values", "dtype"), [((65535, 32896, 0), "u2"), ((255, 128, 0), "u2"), ((1, 0.502, 0), "f8")]
)
def test_orange_and_normals_in_open3d(tmp_path, suffix, values, dtype):
    open3d = pytest.importorskip("open3d")
    normal = {"nx": np.zeros(1, "f4"), "ny": np.ones(1, "f4"), "nz": np.zeros(1, "f4")}
    write(cloud_of(**colour(values, dtype), **normal, alpha=np.full(1, 255, "u1")), tmp_path / f"a.{suffix}")
    back = open3d.io.read_point_cloud(str(tmp_path / f"a.{suffix}"))
    assert np.rint(np.asarray(back.colors) * 255).tolist() == [[255, 128, 0]]
    assert np.asarray(back.normals).tolist() == [[0, 1, 0]]


def test_orange_and_fractional_intensity_in_las(tmp_path):
    warnings = write(cloud_of(**colour((255, 128, 0), "u1"), intensity=np.array([0.25])), tmp_path / "a.las")
    las = laspy.read(tmp_path / "a.las")
    assert (las.red[0], las.green[0], las.blue[0], las.original_intensity[0]) == (65535, 32896, 0, 0.25)
    assert "intensity" in warnings[0]


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
@pytest.mark.parametrize(
    ("values", "dtype"), [((65535, 32896, 0, 32896), "u2"), ((1, 0.502, 0, 0.502), "f4")]
)
def test_alpha_changes_depth_with_its_colour(tmp_path, suffix, values, dtype):
    write(cloud_of(**colour(values[:3], dtype), alpha=np.array(values[3:], dtype)), tmp_path / f"a.{suffix}")
    packed = bytes([255, 128, 0, 128] if suffix == "ply" else [0, 128, 255, 128])
    assert (tmp_path / f"a.{suffix}").read_bytes().endswith(packed)


@pytest.mark.parametrize("suffix", ["ply", "pcd", "las"])
@pytest.mark.parametrize("values", [(-5, 10, 10), (70_000, 1, 1), (np.nan, 0.2, 0.2)])
def test_colours_that_would_be_clipped(tmp_path, suffix, values):
    with pytest.raises(DataError, match="cannot hold the colours"):
        write(cloud_of(**colour(values, "f8")), tmp_path / f"a.{suffix}")


def test_bin_refuses_what_it_would_round(tmp_path):
    degrees = [[11.5761234, 48.1371234, 0, 0], [11.5762234, 48.1372234, 0, 0]]
    for points in ([[4877429.62, 0, 0, 0]], degrees):
        with pytest.raises(DataError, match="x would move"):
            write(np.array(points), tmp_path / "a.bin")
    assert write(np.array([[0.1, 0.2, 0.3, 0.7], [40.1, 7.7, 0.3, 0.1]]), tmp_path / "c.bin") == ()


@pytest.mark.parametrize("keep", ["first", "centroid"])
@pytest.mark.parametrize("name", ["autzen_trim.laz", "extrabytes.las", "simple.copc.laz", "1_4_w_evlr.las"])
def test_las_to_las_keeps_everything(cli, data, name, keep):
    assert (
        cli("downsample", data / "las" / name, "--voxel-size", 0.001, "--keep", keep, "-o", "a.laz").status
        == 0
    )
    before, after = laspy.read(data / "las" / name), laspy.read("a.laz")
    assert before.header.point_format == after.header.point_format
    assert_same_bits(
        [before.header.scales, before.header.offsets], [after.header.scales, after.header.offsets]
    )
    assert {row.tobytes() for row in after.points.array} == {row.tobytes() for row in before.points.array}

    def records(las):
        stored = [*las.header.vlrs, *(las.header.evlrs or ())]
        return [
            [bytes(key) for key in vlr.geo_keys if key.id]
            if vlr.record_id == 34735
            else vlr.record_data_bytes()
            for vlr in stored
            if "Proj" in vlr.user_id
        ]

    assert records(after) == records(before)
    assert "copc" not in [vlr.user_id for vlr in after.header.vlrs]
