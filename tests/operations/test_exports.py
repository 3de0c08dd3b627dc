"""Voxels as tables and rasters, each read back by another library."""

import collections
import csv
import math
import os
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from batches import counts
from support import SAMPLES, VOXCLI

import voxcli

UTM = (500_000, 5_000_000, 0)


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


def save_las(path="a.las", version="1.2", system="EPSG:26917"):
    """Written by laspy: with GeoTIFF keys before version 1.4, and with WKT in it."""
    header = laspy.LasHeader(version=version, point_format=3 if version < "1.4" else 7)
    header.scales, header.offsets = [0.01] * 3, UTM
    header.add_crs(pyproj.CRS(system))
    las, rng = laspy.LasData(header), np.random.default_rng(0)
    las.x, las.y, las.z = rng.uniform(0, [[30], [20], [9]], (3, 3000)) + np.array(UTM)[:, None]
    las.intensity, las.red, las.green, las.blue = rng.integers(0, 60_000, (4, 3000))
    las.classification = rng.integers(1, 4, 3000)
    las.write(path)
    return laspy.read(path)


def by_cell(las, size):
    """Each x, y, z cell's points, by a plain loop."""
    cells = collections.defaultdict(list)
    for point, place in enumerate(zip(*(np.asarray(las[axis]) for axis in "xyz"), strict=True)):
        shares = (round(value / edge, 5) for value, edge in zip(place, size, strict=True))  # as in decimals
        cells[tuple(map(math.floor, shares))].append(point)
    return cells


def by_another_reader(path):
    suffix = Path(path).suffix
    if suffix in (".las", ".laz"):
        las = laspy.read(path)
        return {
            name: np.asarray(las[name]) for name in ("x", "y", "z", *las.point_format.extra_dimension_names)
        }
    if suffix in (".ply", ".npy"):
        records = (
            np.load(path)
            if suffix == ".npy"
            else pytest.importorskip("plyfile").PlyData.read(path)["vertex"].data
        )
        return {name: records[name] for name in records.dtype.names}
    if suffix == ".pcd":
        records = pytest.importorskip("pypcd4").PointCloud.from_path(path).pc_data
        return {name: records[name] for name in records.dtype.names}
    return dict(getattr(pytest.importorskip("pandas"), f"read_{suffix[1:]}")(path).items())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather", "ply", "pcd", "las", "laz", "npy"])
def test_a_table(cli, suffix):
    las = save_las()
    job = ("--voxel-size", 4, "--stats", "z:max,count,intensity:median", "--labels", "classification")
    ran = cli("voxelize", "a.las", *job, "-o", f"t.{suffix}")
    table, cells = by_another_reader(f"t.{suffix}"), by_cell(las, (4, 4, 4))
    is_geoparquet = table.pop("geometry", None) is not None
    assert is_geoparquet == (suffix in ("parquet", "feather"))
    assert list(table) == ["x", "y", "z", "count", "z_max", "intensity_median", "label"]
    expected = [
        [
            *((one + 0.5) * 4 for one in cell),
            len(rows),
            np.asarray(las.z)[rows].max(),
            np.median(las.intensity[rows]),
            np.bincount(las.classification[rows]).argmax(),
        ]
        for cell, rows in sorted(cells.items(), key=lambda pair: pair[0][::-1])
    ]
    np.testing.assert_allclose(np.column_stack(list(table.values())), expected, rtol=1e-12)
    if suffix in ("las", "laz"):
        assert laspy.read(f"t.{suffix}").header.parse_crs().to_epsg() == 26917 and not ran.err
    else:
        assert ("coordinate system" in ran.err) != is_geoparquet
    if is_geoparquet:
        assert pyproj.CRS(voxcli.read(f"t.{suffix}").crs.wkt).to_epsg() == 26917


def test_names_that_clash_or_look_like_formulas(cli):
    names = ("x", "y", "z", "Count", "label", "x_sum", " =1+1", 'a,"b')
    cloud = voxcli.Cloud({name: np.float32([1, 1]) for name in names})
    assert voxcli.save(voxcli.voxelize(cloud, voxcli.Grid(1), labels="label", features=names), "a.csv") == ()
    header, row = csv.reader(Path("a.csv").read_text().splitlines())
    features = ["x_sum_", "y_sum", "z_sum", "Count_sum", "label_sum", "x_sum", "'=1+1", 'a,"b']
    assert header == ["x", "y", "z", "count", *features, "label"]
    assert list(map(float, row)) == [1.5] * 3 + [2] * 9 + [1]


def test_summed_colours_are_not_clipped_as_colours(cli):
    las = save_las()
    assert cli("voxelize", "a.las", "--voxel-size", 100, "-o", "t.ply").status == 0
    assert by_another_reader("t.ply")["red_sum"].tolist() == [las.red.sum()]


def test_arrays_with_no_place_are_named(cli):
    ran = cli("voxelize", SAMPLES / "street.bin", "--voxel-size", 1, "--point-map", "--dense", "-o", "a.csv")
    assert "no place for the array dense or point_to_voxel" in ran.err


@pytest.mark.parametrize("version", ["1.2", "1.4"])
@pytest.mark.parametrize("size", [(2, 3), (0.05, 0.07)])  # the second has several tiles each way
def test_a_raster(cli, rasterio, version, size):
    las = save_las(version=version)
    ran = cli(
        "voxelize",
        "a.las",
        "--voxel-size",
        f"{size[0]},{size[1]},inf",
        "--stats",
        "count,z:max",
        "-o",
        "a.TIF",
    )
    assert (ran.status, ran.err) == (0, "")
    with rasterio.open("a.TIF") as raster:
        assert (raster.crs.to_epsg(), raster.descriptions) == (26917, ("count", "z_max"))
        assert raster.transform.e == -size[1] and np.isnan(raster.nodata)
        expected = np.full((2, *raster.shape), np.nan)
        for (x, y, _), rows in by_cell(las, (*size, math.inf)).items():
            row, column = map(int, raster.index((x + 0.5) * size[0], (y + 0.5) * size[1]))
            expected[:, row, column] = len(rows), np.asarray(las.z)[rows].max()
        np.testing.assert_array_equal(raster.read(), expected)
    assert sorted(path.name for path in Path().iterdir()) == ["a.TIF", "a.las"]


def test_a_raster_opens_without_gdal_and_has_north_at_the_top(cli, rasterio):
    from PIL import Image

    result = voxcli.voxelize(
        np.float32([[0, 0, 1], [2, 1, 5]]), voxcli.Grid((1, 1, np.inf)), stats="z:max", rounding="nearest"
    )
    assert voxcli.save(result, "a.tif") == ()
    np.testing.assert_array_equal(Image.open("a.tif"), [[np.nan, np.nan, 5], [1, np.nan, np.nan]])
    with rasterio.open("a.tif") as raster:
        assert tuple(raster.bounds) == (-0.5, -0.5, 2.5, 1.5)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--voxel-size", 1), "give --voxel-size 1,1,inf"),
        (("--voxel-size", "0.0001,0.0001,inf"), "over the limit"),
        (("--voxel-size", "1,0.1,inf", "--coordinates", "cylindrical"), "Cartesian"),
    ],
)
def test_what_is_no_raster(cli, rasterio, flags, words):
    ran = cli("voxelize", SAMPLES / "street.bin", *flags, "-o", "a.tif")
    assert ran.status == 2 and words in ran.err and not list(Path().iterdir())


@pytest.mark.parametrize("blocks", [8, 300])
def test_a_full_disk_leaves_no_raster(cli, rasterio, blocks):
    resource = pytest.importorskip("resource")
    ran = subprocess.run(
        [*VOXCLI, "voxelize", SAMPLES / "street.bin", "--voxel-size", "0.1,0.1,inf", "-o", "a.tif"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (blocks << 10,) * 2),
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 1 and "free some space" in ran.stderr and not list(Path().iterdir())
    assert len(ran.stderr.splitlines()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="inapplicable: names must be UTF-8 here")
def test_a_raster_in_a_folder_with_a_latin_1_name(cli, rasterio):
    (folder := Path(os.fsdecode(b"H\xf6he"))).mkdir()
    for path in ("a.tif", folder / "a.tif"):
        assert cli("voxelize", SAMPLES / "street.bin", "--voxel-size", "1,1,inf", "-o", path).status == 0
    assert (folder / "a.tif").read_bytes() == Path("a.tif").read_bytes()
    assert cli("info", folder / "a.tif").status == 0


@pytest.mark.parametrize("suffix", ["tif", "csv", "parquet", "laz", "npz"])
@pytest.mark.parametrize("caps", [(), ("--max-points", 2)])
def test_streamed_and_saved_files_have_the_same_bytes(cli, rasterio, monkeypatch, suffix, caps):
    monkeypatch.setattr("voxcli.streaming.budget.Budget.slab_rows", lambda *_: 700)
    save_las()
    job = (
        "voxelize",
        "a.las",
        "--voxel-size",
        "0.05,0.05,inf",
        "--stats",
        "count,z:p95",
        *caps,
        "--json",
        "-o",
    )
    assert cli(*job, "whole.npz").json and cli(*job, f"direct.{suffix}").json
    assert cli(*job, f"streamed.{suffix}", "--memory-limit", "100G").json["streamed"]
    voxcli.save(voxcli.load("whole.npz"), f"saved.{suffix}")
    assert len({Path(f"{way}.{suffix}").read_bytes() for way in ("direct", "streamed", "saved")}) == 1


@pytest.mark.parametrize(
    ("name", "code"),
    [("forest/megaplot.laz", 26917), ("las/1_4_w_evlr.las", 2903), ("las/autzen_trim.laz", 2994)],
)
def test_real_files_keep_their_system(cli, rasterio, data, name, code):
    result = voxcli.voxelize(voxcli.read(data / name), voxcli.Grid((20, 20, np.inf)), stats="z:max")
    assert pyproj.CRS(result.meta["crs"]).equals(laspy.read(data / name).header.parse_crs())
    assert voxcli.save(result, "a.tif") == ()
    with rasterio.open("a.tif") as raster:
        assert raster.crs.to_epsg() == code


def test_keys_in_other_units_than_their_code_are_not_passed_on(cli):
    las = save_las()
    directory = las.header.vlrs.get("GeoKeyDirectoryVlr")[0]
    directory.geo_keys.append(laspy.vlrs.known.GeoKeyEntryStruct(3076, 0, 1, 9002))  # feet
    directory.geo_keys_header.number_of_keys += 1
    las.write("feet.las")
    result = voxcli.voxelize("feet.las", voxcli.Grid(5))
    assert "crs" not in result.meta and "no coordinate system" in result.warnings[0]


@pytest.mark.parametrize("suffix", ["csv", "tif"])
def test_a_batch_writes_what_the_command_does_and_resumes(cli, rasterio, suffix):
    save_las()
    job = ("a.las", "--voxel-size", "2,2,inf", "--stats", "count,z:max")
    assert cli("voxelize", *job, "-o", f"one.{suffix}").status == 0
    assert counts(cli("batch", *job, "--to", suffix, "-o", "out", "--json")) == (1, 0, 0)
    assert counts(cli("batch", *job, "--to", suffix, "-o", "out", "--json")) == (0, 1, 0)
    assert Path(f"out/a.{suffix}").read_bytes() == Path(f"one.{suffix}").read_bytes()


def test_save_still_writes_a_result_under_any_other_name(cli):
    (warning,) = voxcli.save(voxcli.voxelize(np.ones((1, 3)), voxcli.Grid(1)), "a.result")
    assert "is written as an .npz" in warning
    assert voxcli.load("a.result").counts.tolist() == [1]


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_combined_classes_are_not_written_as_classes(cli, reduce):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(2)), "classification": np.uint8([2, 4])})
    voxcli.save(voxcli.voxelize(cloud, voxcli.Grid(1), reduce=reduce, features=cloud.names), "a.las")
    las = laspy.read("a.las")
    assert (las.classification[0], las[f"classification_{reduce}"][0]) == (0, getattr(np, reduce)([2, 4]))


def test_moved_points_leave_their_system_behind(cli):
    save_las()
    result = voxcli.voxelize("a.las", voxcli.Grid(5), transform=(1, 0, 0, -5e5, 0, 1, 0, -5e6, 0, 0, 1, 0))
    assert "crs" not in result.meta and "no longer describes them" in result.warnings[0]
