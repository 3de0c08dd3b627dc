"""An output holds the result as other programs read it, or is refused with nothing written."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from support import SAMPLES

import voxcli
from voxcli import Grid

pytestmark = pytest.mark.usefixtures("cli")
STREET = SAMPLES / "street.bin"


@pytest.mark.parametrize(("name", "columns"), [("kitti_000000", 4), ("waymo_excerpt", 6)])
def test_an_intensity_from_0_to_1_fills_the_16_bits_of_las(data, name, columns):
    points = np.fromfile(data / f"lidar/{name}.bin", "<f4").reshape(-1, columns)[:, :4]
    voxcli.write(points, "a.laz")
    las, intensity = laspy.read("a.laz"), points[:, 3]
    assert np.array_equal(las.intensity, np.rint(intensity.astype("f8").clip(max=1) * 65535))
    assert np.array_equal(las.original_intensity, intensity)


def test_a_class_that_needs_a_newer_point_format(data):
    before, cloud = laspy.read(data / "las/autzen_trim.laz"), voxcli.read(data / "las/autzen_trim.laz")
    voxcli.write(cloud.with_fields({"classification": np.full(len(cloud), 40)}), "a.las")
    after = laspy.read("a.las")
    assert set(after.classification) == {40} and after.header.parse_crs() is not None
    for name in ("X", "Y", "Z", "intensity", "red", "gps_time", "return_number"):
        assert np.array_equal(after[name], before[name])


def test_feet_that_are_scaled_to_metres_are_not_stated_as_feet(cli, data):
    job = data / "las/autzen_trim.laz", "--scale=x=0.3048,y=0.3048,z=0.3048", "--keep=first", "--source-rows"
    assert cli("downsample", *job, "--voxel-size=1", "-o", "a.las").status == 0
    before, after = laspy.read(data / "las/autzen_trim.laz"), laspy.read("a.las")
    assert after.header.parse_crs() is None
    assert np.abs(after.xyz - before.xyz[np.load("a.source_rows.npy")] * 0.3048).max() < 0.002


def test_a_survey_does_not_fit_into_bin(cli, data):
    ran = cli("downsample", data / "forest/megaplot.laz", "--voxel-size=1", "-o", "a.bin")
    assert ran.status == 1 and "would move" in ran.err
    with pytest.raises(voxcli.DataError, match="would move"):
        voxcli.write(voxcli.read(data / "forest/megaplot.laz"), "a.bin")
    assert not list(Path().iterdir())


def test_open3d_reads_a_map_as_pcd(cli, data):
    open3d, _ = pytest.importorskip("open3d"), pytest.importorskip("pyarrow")
    for output in ("a.pcd", "a.ply"):
        assert cli("downsample", data / "argoverse", "--voxel-size=0.5", "-o", output).status == 0
    single, double = (np.asarray(open3d.io.read_point_cloud(path).points) for path in ("a.pcd", "a.ply"))
    assert np.abs(single - double).max() < 0.001 and double.max() > 1000


def test_a_table_is_geoparquet(cli, data):
    parquet = pytest.importorskip("pyarrow.parquet")
    assert not cli("voxelize", data / "forest/megaplot.laz", "--voxel-size=20", "-o", "a.parquet").err
    table = parquet.read_table("a.parquet")
    geo = json.loads(table.schema.metadata[b"geo"])
    column = geo["columns"][geo["primary_column"]]
    assert (column["encoding"], pyproj.CRS(column["crs"]).to_epsg()) == ("WKB", 26917)
    for row in table.to_pylist():
        assert struct.unpack("<BIddd", row[geo["primary_column"]]) == (1, 1001, row["x"], row["y"], row["z"])


def test_an_occupancy_grid_keeps_the_reference_system(cli, data):
    assert (
        cli("occupancy", data / "forest/megaplot.laz", "--voxel-size=5", "--no-beams", "-o", "a.npz").status
        == 0
    )
    assert pyproj.CRS(voxcli.load("a.npz").meta["crs"]).to_epsg() == 26917


def test_parquets_own_geometry_type():
    pyarrow = pytest.importorskip("pyarrow", "21")
    from pyarrow import parquet

    class Wkb(pyarrow.ExtensionType):
        """pyarrow writes a column of this name as GEOMETRY."""

        def __init__(self):
            super().__init__(pyarrow.binary(), "geoarrow.wkb")

        def __arrow_ext_serialize__(self):
            return b'{"crs": "EPSG:26917"}'

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls()

    points = Wkb().wrap_array(pyarrow.array([struct.pack("<BIddd", 1, 1001, 5e5, 5e6, 7)]))
    parquet.write_table(pyarrow.table({"place": points}), "a.parquet", store_schema=False)
    assert "Geometry" in str(parquet.ParquetFile("a.parquet").schema)
    result = voxcli.voxelize("a.parquet", Grid(1))
    assert result.features.tolist() == [[5e5, 5e6, 7]] and pyproj.CRS(result.meta["crs"]).to_epsg() == 26917


@pytest.mark.parametrize("vertical", [5703, 5103])  # NAVD88 in metres, and GeoTIFF's own code for that datum
@pytest.mark.parametrize(("code", "unit"), [(9001, "metre"), (9002, "foot"), (9003, "US survey foot")])
def test_a_raster_has_the_unit_of_the_heights(cli, vertical, code, unit):
    rasterio = pytest.importorskip("rasterio")
    pairs = (1024, 1), (3072, 26910), (4096, vertical), (4099, code)
    numbers = [1, 1, 0, 4, *(number for key, value in pairs for number in (key, 0, 1, value))]
    las = laspy.create(point_format=1)
    las.header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", struct.pack("<20H", *numbers)))
    las.x, las.y, las.z = np.array([[5e5], [5e6], [100]])
    las.write("a.las")
    assert cli("voxelize", "a.las", "--voxel-size=1,1,inf", "--stats=z:max", "-o", "a.tif").status == 0
    with rasterio.Env(GTIFF_REPORT_COMPD_CS=True), rasterio.open("a.tif") as raster:
        across, up = pyproj.CRS(raster.crs.to_wkt()).sub_crs_list
        assert (across.to_epsg(), up.axis_info[0].unit_name, raster.read().item()) == (26910, unit, 100)
        assert "1988" in up.datum.name


def test_plain_laz_is_not_named_as_copc(cli):
    ran = cli("downsample", STREET, "--voxel-size=1", "-o", "s.COPC.laz")
    assert ran.status == 2 and "COPC" in ran.err and not list(Path().iterdir())


def test_a_replaced_raster_leaves_no_old_overviews(cli):
    rasterio = pytest.importorskip("rasterio")
    job = "voxelize", STREET, "--voxel-size=0.2,0.2,inf", "-o", "a.tif", "--overwrite"
    assert cli(*job, "--stats=z:max").status == 0
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("a.tif", "r+") as raster:
        raster.build_overviews([2])
    with rasterio.open("a.tif") as raster:
        raster.stats()
    assert {path.name for path in Path().iterdir()} == {"a.tif", "a.tif.ovr", "a.tif.aux.xml"}
    assert cli(*job, "--stats=count").status == 0
    assert [path.name for path in Path().iterdir()] == ["a.tif"]


def test_a_replaced_cloud_leaves_no_old_point_map(cli):
    job = "downsample", STREET, "--overwrite", "--keep=first"
    assert cli(*job, "-o", "a.ply", "--voxel-size=1", "--point-map", "--source-rows").status == 0
    assert cli(*job, "-o", "a.ply", "--voxel-size=2", "--source-rows").status == 0
    assert {path.name for path in Path().iterdir()} == {"a.ply", "a.source_rows.npy"}
    assert len(np.load("a.source_rows.npy")) == len(voxcli.read("a.ply"))


def test_a_point_map_that_may_be_another_clouds_is_kept(cli):
    job = "downsample", STREET, "--overwrite", "--voxel-size=1"
    assert cli(*job, "-o", "a.ply", "--point-map").status == cli(*job, "-o", "a.pcd").status == 0
    ran = cli(*job, "-o", "a.pcd")
    assert "may belong to a.ply" in ran.err and Path("a.point_to_voxel.npy").exists()
