"""Terrestrial scanners' files, E57 and PTX: poses, and each scan's own scales."""

from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from support import assert_same_bits

import voxcli
from voxcli.cloud import concatenate
from voxcli.io.reading import Reading, read_chunks

pytest.importorskip("pye57")
plyfile = pytest.importorskip("plyfile")
from e57_files import at, colour_limits, coloured, write_e57  # noqa: E402

THIN = ("--voxel-size", 1, "-o")
HALF = 0.5**0.5


def rows(cloud, *names):
    return cloud.table(names, float).round(9).tolist()


def ply_colours(path):
    return plyfile.PlyData.read(path)["vertex"].data[["red", "green", "blue"]].tolist()


@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
@pytest.mark.parametrize("length", [1, 3])
def test_a_pose_is_read_by_name_and_turns_normals(tmp_path, order, length):
    turn = {"w": HALF * length, "x": 0.0, "y": 0.0, "z": HALF * length}
    pose = {"translation": {"z": 3.0, "y": 2.0, "x": 1.0}, "rotation": {part: turn[part] for part in order}}
    points = {
        **at(5.5),
        "cartesianY": [-0.5],
        "nor:normalX": [-1.0],
        "nor:normalY": [0.0],
        "nor:normalZ": [0.0],
    }
    write_e57(tmp_path / "a.e57", {"points": points, "pose": pose}, {"points": points})
    cloud = voxcli.read(tmp_path / "a.e57")
    assert rows(cloud, *"xyz") == [[1.5, 7.5, 3.5], [5.5, -0.5, 0.5]]
    assert rows(cloud, "nx", "ny", "nz") == [[0, -1, 0], [-1, 0, 0]]
    assert cloud.sensors.positions[cloud.sensors.which].tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_rotation_of_zeros_is_refused(tmp_path):
    write_e57(tmp_path / "a.e57", {"points": at(1), "pose": {"rotation": dict.fromkeys("wxyz", 0.0)}})
    with pytest.raises(voxcli.DataError, match="rotation is all zero"):
        voxcli.read(tmp_path / "a.e57")


ORANGES = {
    "8 bits": ((255, 128, 0), (0, 255)),
    "16 bits": ((65535, 32896, 0), (0, 65535)),
    "12 bits": ((4095, 2056, 0), (0, 4095)),
    "fractions": ((1.0, 128 / 255, 0.0), (0.0, 1.0)),
    "shifted": ((355, 228, 100), (100, 355)),
}


@pytest.mark.parametrize(
    "kinds", [[kind] for kind in ORANGES] + [list(ORANGES), ["8 bits", "16 bits"]], ids=str
)
def test_colour_limits(cli, kinds):
    scans = [
        {
            "points": {**at(x + 0.5), **coloured(ORANGES[kind][0])},
            "colorLimits": colour_limits(*ORANGES[kind][1]),
        }
        for x, kind in enumerate(kinds)
    ]
    write_e57("a.e57", *scans)
    cli("downsample", "a.e57", *THIN, "a.ply")
    assert ply_colours("a.ply") == [(255, 128, 0)] * len(kinds)


def test_a_dark_scan_in_16_bits_stays_dark(cli):
    write_e57(
        "a.e57", {"points": {**at(0.5), **coloured((250, 90, 0))}, "colorLimits": colour_limits(0, 65535)}
    )
    cli("downsample", "a.e57", *THIN, "a.ply")
    assert ply_colours("a.ply") == [(1, 0, 0)]


@pytest.mark.parametrize(
    ("scans", "expected"),
    [
        ([([0.5, 1.0], 0.0, 1.0), ([0.0, 1023.5], 0.0, 2047.0)], [1023.5, 2047, 0, 1023.5]),
        ([([0.2, 0.4], 0.2, 0.4), ([0.1, 0.9], 0.1, 0.9)], [0.2, 0.4, 0.1, 0.9]),
    ],
    ids=["the scanners' limits", "only the values' extremes"],
)
def test_intensity_limits(tmp_path, scans, expected):
    made = [
        {
            "points": {**at(1, 2), "intensity": values},
            "intensityLimits": {"intensityMinimum": low, "intensityMaximum": high},
        }
        for values, low, high in scans
    ]
    write_e57(tmp_path / "a.e57", *made)
    assert voxcli.read(tmp_path / "a.e57")["intensity"].tolist() == expected


def test_times_count_from_one_start_and_returns_from_one_in_las(cli):
    points = {**at(0.5), "timeStamp": [0.25], "returnIndex": [0], "returnCount": [2]}
    later = {**points, **at(1.5), "returnIndex": [1]}
    starts = [{"dateTimeValue": 1e9 + seconds} for seconds in (0, 60)]
    write_e57(
        "a.e57",
        {"points": points, "acquisitionStart": starts[0]},
        {"points": later, "acquisitionStart": starts[1]},
    )
    cli("downsample", "a.e57", *THIN, "a.las")
    las = laspy.read("a.las")
    assert (list(las.timestamp), list(las.return_number), list(las.number_of_returns)) == (
        [0.25, 60.25],
        [1, 2],
        [2, 2],
    )


UNMOVED = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
TURNED = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
PTX = (
    f"1\n2\n{UNMOVED}1.5 2.5 3.5 0.25 255 128 0\n0 0 0 0.5 0 0 0\n"
    f"2\n1\n{TURNED}1.5 0.5 0.5 0.75 1 2 3\n0 0 1.5 1 4 5 6\n"
)


@pytest.mark.parametrize(
    "text", [PTX, "\ufeff" + PTX.replace("\n", " \r\n\r\n"), PTX.replace(" ", "\t").strip()]
)
def test_ptx(tmp_path, text):
    (tmp_path / "a.ptx").write_bytes(text.encode())
    cloud = voxcli.read(tmp_path / "a.ptx")
    expected = [[1.5, 2.5, 3.5], [np.nan] * 3, [9.5, 21.5, 30.5], [10, 20, 31.5]]
    np.testing.assert_array_equal(cloud.table("xyz", float), expected)
    assert (cloud["intensity"].tolist(), cloud["green"].tolist()) == ([0.25, 0.5, 0.75, 1], [128, 0, 2, 5])
    streamed = concatenate(list(read_chunks(tmp_path / "a.ptx", Reading(), 1)))
    for one in (cloud, streamed):
        assert one.sensors.positions[one.sensors.which].tolist() == [[0, 0, 0]] * 2 + [[10, 20, 30]] * 2
    for name in cloud.names:
        assert_same_bits(streamed[name], cloud[name])


def test_ptx_scans_with_and_without_colour(cli):
    Path("a.ptx").write_text(f"{PTX}1\n1\n{UNMOVED}7.5 7.5 7.5 0.5\n")
    report = cli("downsample", "a.ptx", *THIN, "a.csv", "--json").json
    assert (report["voxels"], report["fields"]) == (4, ["x", "y", "z", "intensity"])
    assert "red, green, blue" in report["warnings"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PTX.removesuffix("0 0 1.5 1 4 5 6\n"), "promises 2 points in scan 2 but the file holds 1"),
        (PTX.replace("1\n2\n", "1\n1\n", 1), "line 12 .* a count is wrong"),
        (PTX.replace("1\n2\n", "99999999\n99999999\n", 1), "promises"),
        (PTX.replace("10 20 30 1", "10 20 nan 1"), "line 22"),
        (PTX.replace("0 1 0 0\n-1", "0 1 0 10\n-1"), "is not a pose"),
        (PTX[:20], "truncated|header"),
        ("1 2 3\n4 5 6\n", "not a PTX"),
    ],
    ids=range(7),
)
def test_broken_ptx(tmp_path, text, message):
    (tmp_path / "a.ptx").write_text(text)
    with pytest.raises(voxcli.DataError, match=message):
        voxcli.read(tmp_path / "a.ptx")


def test_a_pcd_keeps_where_its_sensor_stood(cli):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nVIEWPOINT 1 -2.5 3 1 0 0 0\nDATA ascii\n"
    Path("a.pcd").write_text(header + "1 2 3\n")
    assert voxcli.read("a.pcd").sensors.positions.tolist() == [[1, -2.5, 3]]
    cli("downsample", "a.pcd", *THIN, "b.pcd")
    assert b"\nVIEWPOINT 1 -2.5 3 1 0 0 0\n" in Path("b.pcd").read_bytes()


@pytest.mark.parametrize("system", ["EPSG:25832", *map(pyproj.CRS(25832).to_wkt, ["WKT1_GDAL", "WKT2_2019"])])
def test_an_e57_files_system_is_compared_and_reaches_las(cli, system):
    systems = {"a": system, "same": "epsg:25832", "other": "EPSG:25833", "none": "", "words": "Site 4"}
    for number, (name, text) in enumerate(systems.items()):
        write_e57(f"{name}.e57", {"points": at(number)}, system=text)
    assert cli("downsample", "none.e57", "words.e57", "a.e57", "same.e57", *THIN, "a.las").status == 0
    assert laspy.read("a.las").header.parse_crs().to_epsg() == 25832
    assert "cannot hold the coordinate system" in cli("downsample", "a.e57", *THIN, "a.ply").err
    assert "coordinate system" not in cli("downsample", "none.e57", *THIN, "none.ply").err
    for command in (["voxelize"], ["occupancy", "--no-beams"]):
        assert "reproject" in cli(*command, "none.e57", "a.e57", "other.e57", *THIN, "a.npz").err


def test_two_scans_from_one_place_count_twice(tmp_path):
    write_e57(tmp_path / "a.e57", {"points": at(2.5)}, {"points": at(1.5, 2.5)})
    grid = voxcli.occupancy(tmp_path / "a.e57", voxcli.Grid(1, (0, 0, 0, 3, 1, 1)), scan_counts=True)
    assert (grid.hits.ravel().tolist(), grid.passes.ravel().tolist()) == ([0, 1, 2], [2, 1, 0])


def test_the_sensor_is_scaled_with_its_points(tmp_path):
    write_e57(tmp_path / "a.e57", {"points": at(1, 8), "pose": {"translation": {"x": 10.0}}})
    doubled = dict.fromkeys("xyz", 2)
    assert voxcli.read(tmp_path / "a.e57", scale=doubled, max_range=3)["x"].tolist() == [22]
    assert voxcli.occupancy(tmp_path / "a.e57", voxcli.Grid(1), scale=doubled).sensors.tolist() == [
        [20, 0, 0]
    ]
