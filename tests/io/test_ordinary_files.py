"""Files as surveyors, pandas, R and scanners' software save them, and what other tools make of ours."""

import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest

import voxcli

POINTS = [[1.5, 2.25, 3], [4, 5.5, -6.75]]


def read_text(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text)
    return voxcli.read(tmp_path / "a.csv", **options)


def xyz(cloud):
    return np.column_stack([cloud[axis] for axis in "xyz"]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1.5,2.25,3.0\n4.0,5.5,-6.75\n",
        ",0,1,2\n0,1.5,2.25,3.0\n1,4.0,5.5,-6.75\n",
        '"x" "y" "z"\n"1" 1.5 2.25 3\n"2" 4 5.5 -6.75\n',
    ],
    ids=["pandas", "pandas with its index", "R"],
)
def test_tables_from_data_frames(tmp_path, text):
    cloud = read_text(tmp_path, text)
    assert (cloud.names, xyz(cloud)) == (("x", "y", "z"), POINTS)


def test_a_typed_point_at_0_1_2_is_a_point(tmp_path):
    assert xyz(read_text(tmp_path, "0,1,2\n3,4,5.5\n")) == [[0, 1, 2], [3, 4, 5.5]]


@pytest.mark.parametrize(
    "rows",
    [
        [f"{number},{number}.5,2.5,3.5" for number in (1, 2, 5, 6, 9, 100, 101, 30)],
        [f"{number},487742{number}.62,636001.76,406.2" for number in (1, 2, 7)],
    ],
)
def test_point_numbers_with_gaps_are_not_taken_for_x(tmp_path, rows):
    with pytest.raises(voxcli.DataError, match="id,x,y,z"):
        read_text(tmp_path, "\n".join(rows))


def test_unnamed_colour_gets_a_hint(tmp_path):
    assert "x,y,z,red,green,blue" in read_text(tmp_path, "0.5 1.5 2.5 255 128 0\n").warnings[0]
    assert not read_text(tmp_path, "0.5 1.5 2.5 0.0 0.0 1.0\n").warnings


def test_longitudes_are_known_to_be_degrees(cli, tmp_path):
    (tmp_path / "a.csv").write_text("lat,lon,alt\n48.1,11.5,520\n48.9,12.5,521\n")
    assert "are in degrees" in cli("downsample", "a.csv", "--voxel-size", 0.5, "-o", "a.ply").err


def test_fields_answer_to_other_tools_spellings():
    cloud = voxcli.Cloud(
        {**dict.fromkeys("xyz", np.zeros(1)), "scalar_Intensity": np.ones(1), "ReturnNumber": np.full(1, 2)}
    )
    assert (cloud["intensity"][0], cloud["return_number"][0]) == (1, 2)


@pytest.mark.parametrize("name", ["labelid", "semantic_seg", "instance_gt", "segment20"])
def test_float_labels_are_voted(name):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(3)), name: np.array([1.0, 7, 7])})
    assert voxcli.downsample(cloud, 1).cloud[name].tolist() == [7]


def test_doubles_become_a_pcd_that_open3d_reads(tmp_path):
    open3d = pytest.importorskip("open3d")
    points = np.array([[0.1, 0.2, 0.3], [40.1, -7.7, 1.9]])
    assert voxcli.write(points, tmp_path / "a.pcd") == ()
    np.testing.assert_allclose(open3d.io.read_point_cloud(str(tmp_path / "a.pcd")).points, points, rtol=1e-7)


@pytest.mark.parametrize("corner", [(636001.76, 4877429.62, 406.26), (11.5761234, 48.1371234, 520.0)])
def test_a_pcd_keeps_doubles_where_float32_would_move_points(tmp_path, corner):
    points = np.array(corner) + np.array([[0, 0, 0], [0.001, 0.001, 30]])
    assert "Open3D" in voxcli.write(points, tmp_path / "a.pcd")[0]
    assert xyz(voxcli.read(tmp_path / "a.pcd")) == points.tolist()


def test_a_nuscenes_name_for_other_columns(tmp_path):
    with pytest.raises(voxcli.DataError, match="5 columns"):
        voxcli.write(np.ones((1, 4), "f4"), tmp_path / "a.pcd.bin")


def test_mean_intensities_reach_las_s_own_dimension(tmp_path):
    voxcli.write(np.array([[0, 0, 0, 99.75], [1, 1, 1, 3]]), tmp_path / "a.las")
    las = laspy.read(tmp_path / "a.las")
    assert (list(las.intensity), list(las.original_intensity)) == ([100, 3], [99.75, 3])


def test_geotiff_keys_are_not_padded(cli, data, tmp_path):
    cli("downsample", data / "las" / "autzen_trim.laz", "--voxel-size", 50, "-o", "a.las")
    stored = (tmp_path / "a.las").read_bytes()
    start = stored.index(b"LASF_Projection\0" + struct.pack("<H", 34735)) + 52
    (keys,) = struct.unpack_from("<H", stored, start + 6)
    assert keys == 21 and all(struct.unpack_from("<H", stored, start + 8 + 8 * key)[0] for key in range(keys))


def test_scaled_coordinates_leave_their_system(cli, data):
    ran = cli("downsample", data / "las" / "autzen_trim.laz", "--voxel-size", 50, "--scale", "z=0.3048")
    assert "no longer describes" in ran.err


def tile(path, x, *extra, standard_time=False, **fields):
    header = laspy.LasHeader(point_format=3, version="1.4")
    header.global_encoding.value |= standard_time
    header.add_extra_dims(list(extra))
    las = laspy.LasData(header)
    las.x = las.y = las.z = np.array(x, float)
    for name, values in fields.items():
        las.points.array[name] = values
    las.write(path)


@pytest.mark.parametrize("scaling", [{}, {"scales": [0.01], "offsets": [0]}])
def test_no_data_is_never_averaged_in(cli, scaling):
    extra = laspy.ExtraBytesParams("Amplitude", "u2", no_data=[65535], **scaling)
    tile("a.las", [0, 0, 5, 5], extra, Amplitude=[100, 65535, 100, 300])
    assert cli("downsample", "a.las", "--voxel-size", 1, "-o", "b.las").status == 0
    assert laspy.read("b.las").points.array["Amplitude"].tolist() == [65535, 200]
    assert np.isnan(voxcli.read("b.las")["Amplitude"]).tolist() == [True, False]


@pytest.mark.parametrize("standard_time", [False, True])
def test_merged_tiles_keep_their_clock(cli, standard_time):
    tile("a.las", [0], standard_time=standard_time)
    tile("b.las", [5], laspy.ExtraBytesParams("Amplitude", "u2"), standard_time=standard_time)
    assert cli("downsample", "a.las", "b.las", "--voxel-size", 1, "-o", "c.las").status == 0
    assert laspy.read("c.las").header.global_encoding.gps_time_type == standard_time


@pytest.mark.parametrize("limit", [(), ("--memory-limit", "100G")])
def test_tiles_that_differ_in_colour_depth_and_time(cli, limit):
    tile("a.las", [0], red=[200])
    tile("b.las", [5], red=[50_000])
    ran = cli("downsample", "a.las", "b.las", "--voxel-size", 1, *limit)
    assert ran.status == 1 and "look black" in ran.err
    tile("a.las", [0], red=[40_000])
    tile("b.las", [5], red=[50_000], standard_time=True)
    ran = cli("downsample", "a.las", "b.las", "--voxel-size", 1, *limit, "-o", "a.csv")
    assert ran.status == 1 and "GPS time" in ran.err and not Path("a.csv").exists()
    assert cli("voxelize", "a.las", "b.las", "--voxel-size", 1, *limit, "-o", "a.npz").status == 0
    assert voxcli.load("a.npz").counts.tolist() == [1, 1]
    assert (
        "GPS time" in cli("voxelize", "a.las", "b.las", "--voxel-size", 1, *limit, "--stats=gps_time:max").err
    )
    tile("a.las", [])
    assert cli("downsample", "a.las", "b.las", "--voxel-size", 1, *limit, "-o", "c.las").status == 0
    assert laspy.read("c.las").header.global_encoding.gps_time_type == 1


def test_moved_coordinates_leave_their_system(cli, data):
    path, shift = data / "las" / "1_4_w_evlr.las", "1,0,0,-1694000,0,1,0,0,0,0,1,0"
    for flag, value in (("--transform", shift), ("--poses", "poses.npy")):
        np.save("poses.npy", np.float64([shift.split(",")]))
        assert f"{flag} changes coordinates" in cli("downsample", path, "--voxel-size", 50, flag, value).err
    for made in (voxcli.read(path, transform=shift), voxcli.downsample(path, 50, transform=shift)):
        assert "no longer describes" in "".join(made.warnings)
    assert not voxcli.read(path, transform=np.eye(4)).warnings


def test_tiles_of_old_and_new_formats_give_a_valid_header(cli):
    for number, (point_format, version) in enumerate([(1, "1.2"), (6, "1.4")], 1):
        las = laspy.LasData(laspy.LasHeader(point_format=point_format, version=version))
        las.header.file_source_id = number
        las.x = las.y = las.z = np.array([5.0 * number])
        if point_format == 1:
            las.header.add_crs(pyproj.CRS(26910))
        las.write(f"{number}.las")
    cli("downsample", "1.las", "2.las", "--voxel-size", 1, "-o", "both.las")
    header = laspy.read("both.las").header
    assert (header.point_format.id, header.file_source_id, header.global_encoding.wkt) == (6, 0, True)
    assert [pyproj.CRS(vlr.string).to_epsg() for vlr in header.vlrs] == [26910]
