"""LAS's own units, tiles that differ, and coordinate systems, with laspy and pyproj as the other side."""

import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest

import voxcli

ROUTES = pytest.mark.parametrize("route", [(), ("--memory-limit", "100G")], ids=["in memory", "streamed"])
THIN = ("--voxel-size", 1, "-o")


def tile(path, x, *extra, point_format=6, records=(), **fields):
    las = laspy.create(point_format=point_format)
    las.add_extra_dims(list(extra))
    las.header.vlrs.extend(records)
    las.x, las.y, las.z = np.array(x) + 0.5, np.full(len(x), 0.5), np.full(len(x), 0.5)
    for name, values in fields.items():
        las[name] = np.array(values)
    las.write(path)
    return las


def extra(dtype, **options):
    return laspy.ExtraBytesParams("e", dtype, **options)


def scaled(scale, offset=0.0):
    return {"scales": np.array([scale]), "offsets": np.array([offset])}


@ROUTES
@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (extra("u1"), extra("u2"), [1, 2, 300, 1000]),
        (extra("u2"), extra("i2"), [1, 65535, -3, 7]),
        (extra("u1"), extra("f4"), [1, 2, 0.5, -7]),
        (extra("i2", **scaled(0.5)), extra("i2", **scaled(0.125)), [1, 9000.5, 0.125, 0.375]),
        (extra("u1", **scaled(1.0)), extra("u1", **scaled(1.0, 1000.0)), [1, 2, 1001, 1002]),
        (extra("f4", no_data=[-1]), extra("f4", no_data=[-9]), [1, 2, -1, 4]),
        (extra("3u1"), extra("3u2"), [[1, 2, 3], [4, 5, 6], [7, 300, 9], [1, 1, 1]]),
    ],
    ids=["wider", "signed", "float", "finer", "offset", "no_data", "three values"],
)
def test_tiles_that_store_a_dimension_differently(cli, route, first, second, values):
    tile("a.las", [0, 1], first, e=values[:2])
    tile("b.las", [2, 3], second, e=values[2:])
    assert cli("downsample", "a.las", "b.las", *THIN, "c.las", *route, "--json").json["warnings"] == []
    las = laspy.read("c.las")
    names = list(las.point_format.extra_dimension_names)
    assert np.column_stack([las[name] for name in names]).squeeze().tolist() == values
    assert not np.isnan(voxcli.read("c.las")[names[0]]).any()


@pytest.mark.parametrize("point_format", [9, 10])
@pytest.mark.parametrize(("channels", "size"), [(1, 7), (3, 0), (3, 7)])
def test_waveforms_are_compressed_whole_or_not_at_all(cli, point_format, channels, size):
    numbers = np.arange(30)
    fields = {
        "scanner_channel": numbers % channels,
        "wavepacket_size": numbers * size,
        "x_t": numbers * size / 4,
    }
    las = tile("a.las", numbers, point_format=point_format, **fields)
    ran = cli("downsample", "a.las", "--keep", "first", *THIN, "b.laz")
    if channels > 1 and size:
        assert (
            "damage waveforms of several scanner channels; write .las" in ran.err
            and not Path("b.laz").exists()
        )
    else:
        assert laspy.read("b.laz").points.array.tobytes() == las.points.array.tobytes()


def test_a_scaled_field_outgrows_its_dimension_and_others_keep_their_no_data(cli):
    blank = laspy.ExtraBytesParams("Amplitude", "u2", no_data=[9])
    tile("a.las", [0, 1], extra("u1"), blank, e=[1, 200], Amplitude=[9, 5])
    assert cli("downsample", "a.las", "--scale", "e=2.5", *THIN, "b.las").status == 0
    assert laspy.read("b.las").e.tolist() == [2.5, 500]
    np.testing.assert_array_equal(voxcli.read("b.las")["Amplitude"], [np.nan, 5])


@ROUTES
@pytest.mark.parametrize("inputs", [("old.las", "new.las"), ("new.las", "old.las")])
@pytest.mark.parametrize("new_format", [6, 7])
def test_old_and_new_point_formats_join(cli, route, inputs, new_format):
    tile("old.las", [0], point_format=3, scan_angle_rank=[-12], classification=[2], red=[600], gps_time=[5])
    tile("new.las", [1], point_format=new_format, scan_angle=[1001], classification=[64], overlap=[1])
    route = (*route, "--no-tiles") if new_format == 6 else route  # a survey would not lose its colour
    ran = cli("downsample", *inputs, *THIN, "out.las", *route)
    las = laspy.read("out.las")
    found = [list(las[name]) for name in ("scan_angle", "classification", "overlap", "gps_time")]
    assert found == [[-2000, 1001], [2, 64], [0, 1], [5, 0]]
    assert las.point_format.id == new_format and not list(las.point_format.extra_dimension_names)
    assert "blue, green, red" in ran.err if new_format == 6 else list(las.red) == [600, 0]
    assert cli("voxelize", *inputs, "--voxel-size", 1, *route, "--json").json["voxels"] == 2


@pytest.mark.parametrize("name", ["scalar_Scan_Angle", "ScanAngleRank", "scan_angle_rank", "Scan Angle"])
@pytest.mark.parametrize(("degrees", "stored"), [(12, 2000), (-13, -2167), (12.006, 2001)])
def test_scan_angles_in_degrees(tmp_path, name, degrees, stored):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(1)), name: np.float32([degrees])})
    voxcli.write(cloud, tmp_path / "a.las")
    assert laspy.read(tmp_path / "a.las").scan_angle.tolist() == [stored]


@pytest.mark.parametrize("suffix", ["csv", "ply", "pcd", "npy"])
@pytest.mark.parametrize(("point_format", "name"), [(6, "scan_angle"), (1, "scan_angle_rank")])
def test_scan_angles_go_there_and_back(cli, suffix, point_format, name):
    tile("a.las", [0, 1], point_format=point_format, **{name: [12, -77]})
    cli("downsample", "a.las", *THIN, f"b.{suffix}")
    cli("downsample", f"b.{suffix}", *THIN, "c.las")
    assert list(laspy.read("c.las")[name]) == [12, -77]


@ROUTES
@pytest.mark.parametrize("point_format", [4, 5, 9, 10])
def test_waveform_fields_are_the_first_point_s(cli, route, point_format):
    fields = {
        "x_t": [3.5e-5, 1],
        "wavepacket_offset": [2**63 + 1, 3],
        "return_point_wave_location": [0.25, 9],
    }
    fields["wavepacket_offset"] = np.array(fields["wavepacket_offset"], "u8")
    before = tile("a.las", [0, 0], point_format=point_format, **fields)
    assert cli("downsample", "a.las", *THIN, "b.las", *route, "--json").json["warnings"] == []
    after = laspy.read("b.las")
    assert after.point_format == before.point_format
    assert [after[name][0] for name in fields] == [before[name][0] for name in fields]


def test_the_header_points_at_the_waveforms_where_they_now_are(cli):
    las = tile("a.las", [0, 0, 0], point_format=9)
    las.evlrs = laspy.vlrs.vlrlist.VLRList(
        [laspy.VLR("other", 1, "", b"12"), laspy.VLR("LASF_Spec", 65535, "", b"wave")]
    )
    las.header.global_encoding.waveform_data_packets_internal = True
    las.write("a.las")
    cli("downsample", "a.las", *THIN, "b.las")
    stored = Path("b.las").read_bytes()
    assert stored[struct.unpack_from("<Q", stored, 227)[0] + 60 :] == b"wave"


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("las:pointSourceId", "point_source_id"),
        ("riegl:deviation", "riegl:deviation"),
        ("bit_fields", "bit_fields_2"),
        ("pt_src_id", "pt_src_id"),
        ("X", "original_X"),
        ("n" * 40, "n" * 32),
        ("höhe", "h?he"),
    ],
)
def test_awkward_names(tmp_path, suffix, name, stored):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(1)), name: np.uint16([7])})
    voxcli.write(cloud, tmp_path / f"a.{suffix}")
    voxcli.write(voxcli.read(tmp_path / f"a.{suffix}"), tmp_path / f"b.{suffix}")
    assert laspy.read(tmp_path / f"b.{suffix}").points.array[stored].tolist() == [7]
    assert voxcli.read(tmp_path / f"b.{suffix}")[stored].tolist() == [7]


def test_more_fields_than_las_can_describe(tmp_path):
    with pytest.raises(voxcli.DataError, match="LAS holds 341 extra fields"):
        voxcli.write(np.ones((1, 400)), tmp_path / "a.las")


def test_zeros_at_the_end_are_padding_and_points_are_not(cli):
    tile("a.las", [0, 1])
    whole = Path("a.las").read_bytes()
    Path("a.las").write_bytes(whole + bytes(64))
    assert len(voxcli.read("a.las")) == 2
    Path("a.las").write_bytes(whole + whole[-30:] + bytes(64))
    assert "count is wrong" in cli("info", "a.las").err


def test_laz_without_chunks(cli):
    tile("a.laz", [0, 1], point_format=1)
    stored = bytearray(Path("a.laz").read_bytes())
    stored[stored.index(b"laszip encoded") + 52] = 1
    Path("a.laz").write_bytes(stored)
    error = cli("info", "a.laz").err
    assert "LASzip 1.x" in error and "laszip -i" in error and "truncated" not in error


def wkt(system, version="WKT1_GDAL"):
    return [laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS(system).to_wkt(version))]


def keys(*pairs):
    numbers = [1, 1, 0, len(pairs), *(number for key, value in pairs for number in (key, 0, 1, value))]
    return [laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(numbers)}H", *numbers))]


UTM = keys((1024, 1), (3072, 26910))
LOCAL = "+proj=tmerc +lon_0={} +ellps=GRS80 +units=m"


@pytest.mark.parametrize(
    ("systems", "same"),
    [
        ([UTM, wkt(26910)], True),
        ([UTM, wkt(26910, "WKT1_ESRI"), wkt(26910, "WKT2_2019"), []], True),
        ([UTM, wkt("EPSG:26910+5703")], True),
        ([keys((1024, 2), (2048, 4326)), wkt(4326, "WKT1_ESRI")], True),
        ([keys((3072, 26910), (4096, 5703)), wkt("EPSG:26910+5703")], True),
        ([wkt(LOCAL.format(9)), wkt(LOCAL.format(9), "WKT2_2019")], True),
        ([wkt(LOCAL.format(9)), wkt(LOCAL.format(12))], False),
        ([[], UTM, wkt(26911)], False),
        ([UTM, wkt(32610)], False),
        ([UTM, keys((1024, 1), (3072, 26910), (3076, 9002))], False),
        ([UTM, wkt("EPSG:26910+5703"), wkt("EPSG:26910+6360")], False),
        ([keys((3072, 32767), (3074, 16010)), keys((3072, 32767), (3074, 16011))], False),
    ],
    ids=range(12),
)
def test_coordinate_systems_are_compared_by_what_they_say(cli, systems, same):
    for number, records in enumerate(systems):
        tile(f"{number}.las", [number], records=records, point_format=1)
    tiles = (f"{number}.las" for number in range(len(systems)))
    ran = cli("downsample", *tiles, "--voxel-size", 1e-4, "-o", "out.las")
    assert (ran.status, "reproject one" in ran.err) == ((0, False) if same else (1, True)), ran.err
    assert not same or laspy.read("out.las").header.parse_crs() is not None


@pytest.mark.parametrize(
    ("records", "name", "unit"),
    [
        (wkt(4978, "WKT2_2019"), "WGS 84", "metre"),
        (wkt(4978), "WGS 84", "metre"),
        (wkt(4326, "WKT2_2015"), "WGS 84", "degree"),
        (wkt(2992, "WKT2_2015"), "NAD83 / Oregon GIC Lambert (ft)", "foot"),
        (keys((1024, 3), (2048, 4978)), "EPSG:4978", "metre"),
    ],
    ids=range(5),
)
def test_systems_are_named(cli, records, name, unit):
    tile("a.las", [0], records=records)
    assert voxcli.read("a.las").crs == (name, unit)
