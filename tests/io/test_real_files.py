"""Files written by other tools, against the counts and bounds that independent readers found."""

import re

import numpy as np
import pytest
from support import SHARED_DATA, assert_same_bits

import voxcli
from voxcli.cloud import concatenate
from voxcli.io.reading import Reading, estimate_points, read_chunks

SIX_COLUMNS = ("lidar/waymo_excerpt.bin", "indoor/scannet.bin")


def listed():
    readme = SHARED_DATA / "README.md"
    for line in readme.read_text().splitlines() if readme.exists() else ():
        cells = [cell.strip() for cell in line.split("|")[1:]]
        for name in re.findall(r"`(\w+/[^`]+)`", cells[0]) if cells else ():
            yield pytest.param(name, *cells[1:4], id=name)


@pytest.mark.parametrize(("name", "count", "low", "high"), list(listed()))
def test_count_bounds_and_chunks(data, name, count, low, high):
    if name.endswith(".e57"):
        pytest.importorskip("pye57")
    if count == "error":
        with pytest.raises(voxcli.DataError, match=r"no vertex|no z"):
            voxcli.read(data / name)
        return
    reading = Reading(columns=6 if name in SIX_COLUMNS else None)
    cloud = voxcli.read(data / name, columns=reading.columns)
    assert len(cloud) == int(count.split()[0].replace(",", ""))
    assert estimate_points(data / name, reading) == pytest.approx(len(cloud), rel=0.3, abs=3)
    if low:
        corners = [
            [float(word) for word in corner.split(",")] for corner in (low, high.replace("the same", low))
        ]
        np.testing.assert_allclose(cloud.bounds(), corners, rtol=0, atol=0.00051)
    chunks = read_chunks(data / name, reading, len(cloud) // 3 + 1)
    if b"binary_compressed" in (data / name).read_bytes()[:500]:
        with pytest.raises(voxcli.DataError, match="cannot be streamed"):
            next(chunks)
        return
    streamed = concatenate(list(chunks))
    assert streamed.names == cloud.names
    for field in cloud.names:
        assert_same_bits(streamed[field], cloud[field])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ply/lidar_scan.ply", "69,792"),
        ("ply/bunny.ply", "8,171|16,301"),
        ("pcd/bun0.pcd", "397"),
        ("pcd/autzen-utm.pcd", "1,065"),
        ("pcd/milk_color.pcd", "13,704"),
        ("las/simple1_1.las", "1,065"),
        ("las/1_4_w_evlr.las", "1,000"),
        ("las/autzen_trim.laz", "110,000"),
        ("las/simple.copc.laz", "1,065"),
        ("text/scan.pts", "19"),
    ],
)
def test_a_truncated_file_names_both_counts(data, tmp_path, name, expected):
    whole, cut = (data / name).read_bytes(), tmp_path / name.split("/")[1]
    cut.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(voxcli.DataError, match=rf"({expected}).*holds (about )?\d"):
        voxcli.read(cut)


@pytest.mark.parametrize("name", ["simple1_1.las", "autzen_trim.laz"])
@pytest.mark.parametrize("count", [4_000_000_000, 100, 0])
def test_a_wrong_las_count_is_refused(data, tmp_path, name, count):
    whole = (data / "las" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:107] + count.to_bytes(4, "little") + whole[111:])
    with pytest.raises(voxcli.DataError, match=f"promises {count:,}"):
        voxcli.read(tmp_path / name)


def test_fields_match_other_readers(data):
    plyfile, pypcd4 = pytest.importorskip("plyfile"), pytest.importorskip("pypcd4")
    for name in ("bunny", "lidar_scan", "text_extradim", "cube_blender_uv_meshlab"):
        cloud, other = voxcli.read(data / f"ply/{name}.ply"), plyfile.PlyData.read(data / f"ply/{name}.ply")
        for field in other["vertex"].data.dtype.names:
            assert_same_bits(cloud[field], other["vertex"][field])
    for name, packed in (("milk_color", "rgba"), ("colored_cloud", "rgb"), ("binary_compressed", "rgb")):
        cloud, other = (
            voxcli.read(data / f"pcd/{name}.pcd"),
            pypcd4.PointCloud.from_path(data / f"pcd/{name}.pcd"),
        )
        assert_same_bits(cloud["y"], other.pc_data["y"])
        assert (cloud["green"] == other.pc_data[packed].view("u4") >> 8 & 255).all()


def test_info(cli, data):
    facts = cli("info", data / "las/autzen_trim.laz", "--json").json
    assert (facts["points"], facts["unit"], facts["types"]["gps_time"]) == (110_000, "foot", "float64")
    assert "209,280" in cli("info", data / "pcd/table_scene_mug_stereo_textured.pcd").out
    cli("voxelize", data / "lidar/kitti_000000.bin", "--preset", "kitti-second", "-o", "out.npz")
    assert cli("info", "out.npz", "--json").json["arrays"]["coords"]["shape"] == [41_281, 3]
    assert "41,281" in cli("info", "out.npz").out
