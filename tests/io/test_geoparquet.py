"""Tables whose points are in a geometry column."""

import json
import struct

import numpy as np
import pytest
from support import assert_same_bits

import voxcli
from voxcli.errors import DataError

pa = pytest.importorskip("pyarrow")
feather, parquet = pytest.importorskip("pyarrow.feather"), pytest.importorskip("pyarrow.parquet")
pyproj = pytest.importorskip("pyproj")

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

POINTS = [(500_000.25 + n, 4_000_000.5 - n, n / 8) for n in range(90)]
UTM = pyproj.CRS("EPSG:32617").to_json_dict()


def wkb(values, code=1001, order="<", srid=b""):
    return (
        struct.pack(f"{order}BI", order == "<", code) + srid + struct.pack(f"{order}{len(values)}d", *values)
    )


def save(geometry, path="a.parquet", stated=None, **columns):
    geo = {"primary_column": "shape", "columns": {"shape": {"encoding": "WKB", **(stated or {"crs": UTM})}}}
    table = pa.table({"shape": geometry, **columns}, metadata={"geo": json.dumps(geo)})
    (parquet.write_table if path.endswith("parquet") else feather.write_feather)(table, path)
    return path


def xyz(cloud):
    return list(zip(*(cloud[axis].tolist() for axis in "xyz"), strict=True))


def test_pdals_file_has_the_points_of_the_las_file_that_it_was_made_from(data):
    cloud = voxcli.read(data / "parquet/pdal_wkb.parquet")
    theirs = pytest.importorskip("laspy").read(data / "las/simple1_1.las")
    np.testing.assert_allclose(xyz(cloud), theirs.xyz, rtol=0, atol=1e-8)
    assert_same_bits(cloud["intensity"], theirs.intensity)
    assert cloud.crs is None and "cannot be in WGS 84" in cloud.warnings[0]


@pytest.mark.parametrize("path", ["a.parquet", "a.feather"])
def test_every_dialect_in_one_column(every_strategy, path):
    dialects = [(1001, "<"), (1001, ">"), (0x80000001, "<"), (0xA0000001, ">", b"\0\0\x7fi")]
    save([wkb(point, *dialects[n % 4]) for n, point in enumerate(POINTS)], path, ring=list(range(90)))
    cloud = voxcli.read(path)
    assert (xyz(cloud), cloud.names, cloud.warnings) == (POINTS, ("x", "y", "z", "ring"), ())
    assert tuple(cloud.crs) == ("WGS 84 / UTM zone 17N", "metre")
    every_strategy("downsample", path, "--voxel-size", 2, output="a.las")
    assert pytest.importorskip("laspy").read("out/a.las").header.parse_crs().to_epsg() == 32617


def test_flat_points_measures_and_nulls(every_strategy):
    flat = [wkb(point[:2], 1) for point in POINTS]
    assert xyz(voxcli.read(save(flat, elevation=[point[2] for point in POINTS]))) == POINTS
    measured = voxcli.read(save([wkb((*point, 7), 3001) for point in POINTS]))
    assert xyz(measured) == POINTS and set(measured["m"]) == {7}
    cloud = voxcli.read(save([None] * 50 + list(map(wkb, POINTS))))
    assert np.isnan(cloud["x"][:50]).all() and xyz(cloud)[50:] == POINTS
    every_strategy("voxelize", "a.parquet", "--voxel-size", 2)
    assert len(voxcli.read(save(pa.array([], pa.binary())))) == 0


def test_columns_of_coordinates_go_before_the_geometry():
    assert xyz(voxcli.read(save([wkb((7, 8, 9))], x=[1.0], y=[2.0], z=[3.0]))) == [(1, 2, 3)]


def test_the_system_that_is_stated():
    assert voxcli.read(save([wkb((8, 50, 9))], stated={"edges": "planar"})).crs.unit == "degree"
    assert voxcli.read(save([wkb((8, 50, 9))], stated={"crs": None})).crs is None
    assert "not understood" in voxcli.read(save([wkb((8, 50, 9))], stated={"crs": {"a": 1}})).warnings[0]
    native = save([dict(zip("xyz", point, strict=True)) for point in POINTS])
    table = parquet.read_table(native)
    geo = table.schema.metadata[b"geo"].replace(b'"shape"', b'"geometry"')
    parquet.write_table(table.rename_columns(["geometry"]).replace_schema_metadata({"geo": geo}), native)
    assert voxcli.read(native).crs.unit == "metre"


@pytest.mark.parametrize("other", [wkb((1, 2), 1), wkb((1, 2, 3), 1002), wkb((1, 2)), b"", b"\7" * 29])
def test_other_geometries_are_refused(other):
    with pytest.raises(DataError, match=r"a\.parquet: its column shape does not hold single points"):
        voxcli.read(save([wkb((1, 2, 3)), other]))
