"""A real forest and Autzen, cut off the voxels' edges: every way gives the uncut survey's voxels."""

import itertools

import laspy
import numpy as np
import pytest
from tiles.cutting import STATS, cut, outputs_in, plain_voxels, rows_of, stored_voxels

import voxcli

SURVEYS = {"forest": ("forest/megaplot.laz", 2, 3.6), "autzen": ("las/autzen_trim.laz", 7, 12)}
pytestmark = pytest.mark.slow


@pytest.fixture(params=list(itertools.product(SURVEYS, ("no buffers", "buffers"))), ids=", ".join)
def whole(request, cli, data):
    """The uncut file, its points, and a voxel size. Its tiles are in the folder `tiles`."""
    name, size, buffer = SURVEYS[request.param[0]]
    las = laspy.read(data / name)
    cut(las, parts=4 if request.param[0] == "forest" else 3, buffer=buffer * (request.param[1] == "buffers"))
    return data / name, las, size


def test_arrays(cli, whole):
    _, las, size = whole
    expected, options = plain_voxels(las, [size] * 3), ("--voxel-size", size, *STATS, "--json")
    assert cli("batch", "tiles", "-o", "out", *options).json["points"] == len(las)
    assert stored_voxels(*outputs_in("out")) == expected
    assert cli("voxelize", "tiles", "-o", "one.npz", *options).json["points"] == len(las)
    assert stored_voxels("one.npz") == expected


def test_rasters_from_shards_and_as_one(cli, whole):
    rasterio = pytest.importorskip("rasterio")
    path, las, size = whole
    options = ("--voxel-size", f"{size},{size},inf", *STATS, "--json")
    for shard in range(3):
        assert cli("batch", "tiles", "-o", "out", "--to", "tif", "--shard", f"{shard}/3", *options).json[
            "done"
        ]
    assert stored_voxels(*outputs_in("out", "tif")) == plain_voxels(las, (size, size, None))
    for more in ((), ("--where", "classification==2"), ("--memory-limit", "100G", "--min-points", 5)):
        reports = [
            cli("voxelize", source, "-o", name, "--overwrite", *options, *more).json
            for source, name in (("tiles", "one.tif"), (path, "uncut.tif"))
        ]
        with rasterio.open("one.tif") as one, rasterio.open("uncut.tif") as uncut:
            assert (one.transform, one.crs, one.dtypes) == (uncut.transform, uncut.crs, uncut.dtypes)
            np.testing.assert_array_equal(one.read(), uncut.read())
        for key in ("points", "points_kept", "dropped", "voxels", "most_points_in_a_voxel"):
            assert reports[0][key] == reports[1][key]
        assert reports[0]["spilled_bytes"] == 0


def test_tables_of_columns(cli, whole):
    path, _, size = whole
    options = ("--voxel-size", f"{size},{size},inf", "--stats", "count,z:p95,z:min", "--min-points", 3)
    cli("batch", "tiles", "-o", "out", "--to", "csv", *options)
    cli("voxelize", "tiles", "-o", "one.csv", *options)
    cli("voxelize", path, "-o", "uncut.csv", *options)
    assert rows_of(*outputs_in("out", "csv")) == rows_of("one.csv") == rows_of("uncut.csv") != []


def test_thinned_clouds(cli, whole):
    """Of points that tie, the first is kept, so the uncut survey is given the tiles' order."""
    _, las, size = whole
    voxcli.write(voxcli.read("tiles"), "uncut.laz")
    assert rows_of("uncut.laz") == sorted(las.points.array.tolist())
    for keep in ("centroid", "lowest"):
        options = ("--voxel-size", size, "--keep", keep, "--overwrite")
        cli("batch", "tiles", "-o", "out", "--to", "laz", *options)
        cli("downsample", "tiles", "-o", "one.laz", *options)
        cli("downsample", "uncut.laz", "-o", "thin.laz", *options)
        assert rows_of(*outputs_in("out", "laz")) == rows_of("one.laz") == rows_of("thin.laz")
        assert len(rows_of("one.laz")) == len(plain_voxels(las, [size] * 3))
