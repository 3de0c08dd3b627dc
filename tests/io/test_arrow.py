"""Feather and Parquet as pyarrow and pandas write them."""

import decimal
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import VOXCLI, assert_same_bits

import voxcli
from voxcli.cloud import concatenate
from voxcli.io.reading import Reading, read_chunks

pa = pytest.importorskip("pyarrow")
feather, parquet = pytest.importorskip("pyarrow.feather"), pytest.importorskip("pyarrow.parquet")

XYZ = {"z": [3.0, 6.0, 9.0], "x": [1.0, 4.0, 7.0], "y": [2.0, 5.0, 8.0]}
POINTS = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
NAN = np.nan


def save(path, table, rows=None, **options):
    if path.suffix == ".parquet":
        parquet.write_table(table, path, row_group_size=rows, **options)
    elif path.suffix == ".feather":
        feather.write_feather(table, path, chunksize=rows, **options)
    else:
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, rows)


@pytest.fixture(params=["feather", "arrow", "parquet"])
def read(request, tmp_path):
    """Reads a table whole, after checking that a row at a time gives the same."""

    def read(table, **options):
        save(path := tmp_path / f"a.{request.param}", pa.table(table), 2)
        cloud = voxcli.read(path, **options)
        streamed = list(read_chunks(path, Reading(**options), 1))
        for name in cloud.names:
            assert {chunk[name].dtype for chunk in streamed} == {cloud[name].dtype}
            assert_same_bits(concatenate(streamed)[name], cloud[name])
        return cloud

    return read


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1, 2, 2**64 - 1], pa.uint64()), np.array([1, 2, 2**64 - 1], "u8")),
        (pa.array(np.float16([0.1, 2, 3])), np.float16([0.1, 2, 3])),
        (pa.array([1, 2, None], pa.int16()), np.array([1, 2, NAN])),
        (pa.array([None, 2, 3], pa.float32()), np.float32([NAN, 2, 3])),
        (pa.array([True, False, True]), np.uint8([1, 0, 1])),
        (pa.array([1, 2, 1700000000123456789], pa.timestamp("ns")), np.array([1, 2, 1700000000123456789])),
        (pa.array([5, 7, 5]).dictionary_encode(), np.array([5, 7, 5])),
        (pa.array(map(decimal.Decimal, ["0.10", "0.70", "446835.10"])), np.array([0.1, 0.7, 446835.1])),
    ],
    ids=range(8),
)
def test_types(read, column, expected):
    cloud = read({"value": column, **XYZ})
    assert_same_bits(cloud["value"], expected)
    assert (cloud.table("xyz", float).tolist(), cloud.warnings) == (POINTS, ())


@pytest.mark.parametrize(
    "columns",
    [
        {"xyz": pa.array(POINTS, pa.list_(pa.float32(), 3))},
        {"points": pa.array(POINTS)},
        {"geometry": pa.array([dict(zip("xyz", point, strict=True)) for point in POINTS])},
        {"position": pa.array([dict(zip("xyz", point, strict=True)) for point in POINTS])},
        {"Northing": XYZ["y"], "Easting": XYZ["x"], "Elevation": XYZ["z"], "__index_level_0__": [4, 5, 6]},
        {"0": XYZ["x"], "1": XYZ["y"], "2": XYZ["z"]},
    ],
    ids=range(6),
)
def test_coordinates(read, columns):
    cloud = read(columns)
    assert (sorted(cloud.names), cloud.table("xyz", float).tolist()) == (["x", "y", "z"], POINTS)


def test_lists_words_and_gaps(read):
    cloud = read(
        {
            **XYZ,
            "pair": pa.array([None, None, [3, None]]),
            "rgb": pa.array([[1, 2, 3]] * 3, pa.list_(pa.uint8(), 3)),
            "track": [[1], [2], [3, 4]],
            "name": ["a", "b", "c"],
            "t": [1, None, 1700000000123456789],
        }
    )
    assert cloud.names == ("z", "x", "y", "pair_0", "pair_1", "red", "green", "blue", "t")
    np.testing.assert_array_equal(
        cloud.table(["pair_0", "pair_1"], float), [[NAN, NAN], [NAN, NAN], [3, NAN]]
    )
    assert "t has nulls" in cloud.warnings[0] and "track, name" in cloud.warnings[1]


def test_no_rows_and_other_names(read):
    assert len(read({axis: pa.array([], pa.float32()) for axis in "xyz"})) == 0
    with pytest.raises(voxcli.DataError, match=r"has no x, y, z .* --columns"):
        read({"u": [1], "v": [2], "w": [3]})
    assert read({"u": [1], "v": [2], "w": [3]}, columns=("z", "y", "x"))["x"].tolist() == [3]


@pytest.mark.parametrize("suffix", ["feather", "parquet"])
def test_a_file_that_was_cut_short(cli, suffix):
    save(path := Path(f"a.{suffix}"), pa.table(XYZ))
    path.write_bytes(path.read_bytes()[:-20])
    assert "truncated" in cli("info", path).err


def test_without_pyarrow(cli, monkeypatch):
    save(Path("a.parquet"), pa.table(XYZ))
    np.save("a.npy", np.ones((1, 3)))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for command in (("info", "a.parquet"), ("downsample", "a.npy", "--voxel-size", 1, "-o", "b.feather")):
        assert 'pip install "voxcli[arrow]"' in cli(*command).err
    assert sorted(path.name for path in Path().iterdir()) == ["a.npy", "a.parquet"]


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_a_compressed_batch_too_large_for_the_limit(tmp_path, codec):
    zeros = np.zeros(4_000_000)
    save(tmp_path / "a.feather", pa.table(dict.fromkeys("xyz", zeros)), len(zeros), compression=codec)
    command = [*VOXCLI, "voxelize", "a.feather", "--voxel-size", "1", "--memory-limit", "150M"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "batches of 4,000,000 rows" in error and "save it in batches" in error


def test_argoverse(data):
    for path in sorted((data / "argoverse/sensors/lidar").glob("*.feather")):
        cloud, table = voxcli.read(path), feather.read_table(path)
        assert len(cloud) in (99_229, 99_466) and cloud.names == tuple(table.column_names)
        for name in cloud.names:
            assert_same_bits(cloud[name], table[name].to_numpy())


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [("a.feather", {"compression": "uncompressed"}, "parquet"), ("a.parquet", {}, "feather")],
)
@pytest.mark.slow
def test_one_large_batch_streams_within_the_limit(tmp_path, name, options, target):
    rows, random = 1_500_000, np.random.RandomState(0)
    table = pa.table({name: random.rand(rows) * 8 for name in ("x", "y", "z", *"abcdef")})
    save(tmp_path / name, table, rows, **options)
    command = ["downsample", name, "--voxel-size", "1", "--keep", "first", "--memory-limit", "190M", "--json"]
    ran = subprocess.run(
        [*VOXCLI, *command, "-o", f"b.{target}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    report = json.loads(ran.stdout)
    assert (report["streamed"], report["voxels"]) == (True, 512) and report["peak_memory_bytes"] <= 190e6
