"""Random fields from files of other libraries, through `downsample`, and back into other libraries.

Every value must arrive, or the output must be refused in a message that names the field.
"""

import csv
import math
from fractions import Fraction
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxcli.io.formats import WRITABLE

plyfile, pypcd4 = pytest.importorskip("plyfile"), pytest.importorskip("pypcd4")
pa = pytest.importorskip("pyarrow")
feather, parquet = pytest.importorskip("pyarrow.feather"), pytest.importorskip("pyarrow.parquet")

ALL = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
NO_HALF = tuple(name for name in ALL if name != "f2")
TYPES = {
    "ply": tuple(name for name in NO_HALF if name not in ("i8", "u8")),
    "bin": ("f4",),
    **dict.fromkeys(("pcd", "las", "laz"), NO_HALF),
    **dict.fromkeys(("csv", "npy", "npz", "feather", "parquet"), ALL),
}
# The last ones have dimensions of their own in LAS, which a LAS input would have twice.
NAMES = ("mass", "tree_id", "t", "intensity", "classification", "gps_time", "user_data")
ROWS = 3
REFUSALS = {
    "bin": "{} would move",
    "ply": "a double would round {}",
    **dict.fromkeys(("las", "laz"), "0 to 255, and {} has others"),
}


def values_of(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        some = st.floats(width=8 * dtype.itemsize) | st.integers(0, 300).map(float)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        some = st.integers(low, high) | st.sampled_from([low, high, high - 1]) | st.integers(0, 100)
    return st.lists(some, min_size=ROWS, max_size=ROWS).map(lambda values: np.array(values, dtype))


def save(path, fields):
    records = np.rec.fromarrays(list(fields.values()), names=list(fields)).view(np.ndarray)
    match path.suffix:
        case ".ply":
            plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(path)
        case ".pcd":
            types = [values.dtype.type for values in fields.values()]
            cloud = pypcd4.PointCloud.from_points([np.zeros(ROWS)] * len(types), list(fields), types)
            pypcd4.PointCloud(cloud.metadata, records).save(path)
        case ".las" | ".laz":
            las = laspy.create(point_format=6)
            las.add_extra_dims(
                [laspy.ExtraBytesParams(name, fields[name].dtype) for name in list(fields)[3:]]
            )
            for name, values in fields.items():
                las[name] = values
            las.write(path)
        case ".csv":
            rows = [",".join(map(repr, row)) for row in records.tolist()]
            path.write_text("\n".join([",".join(fields), *rows]))
        case ".bin":
            records.tofile(path)
        case ".npy":
            np.save(path, records)
        case ".npz":
            np.savez(path, **fields)
        case ".feather":
            feather.write_feather(pa.table(fields), path)
        case ".parquet":
            parquet.write_table(pa.table(fields), path)


def load(path, names):
    """By field, Python's own numbers, which compare exactly. Text stays text."""
    match path.suffix:
        case ".csv":
            with open(path) as file:
                rows = list(csv.DictReader(file))
            return {name: [row[name] for row in rows] for name in rows[0]}
        case ".feather" | ".arrow" | ".parquet":
            table = (parquet if path.suffix == ".parquet" else feather).read_table(path)
            return {name: table[name].to_numpy().tolist() for name in table.column_names}
        case ".las" | ".laz":
            las = laspy.read(path)
            own = ["x", "y", "z", *las.point_format.dimension_names]
            return {name: np.asarray(las[name]).tolist() for name in own}
        case ".ply":
            records = plyfile.PlyData.read(path)["vertex"].data
        case ".pcd":
            records = pypcd4.PointCloud.from_path(path).pc_data
        case _:
            records = (
                np.load(path) if path.suffix == ".npy" else np.fromfile(path, "<f4").reshape(-1, len(names))
            )
    if records.dtype.names:
        return {name: records[name].tolist() for name in records.dtype.names}
    return dict(zip(names, records.T.tolist(), strict=True))


def arrived(found, sent, suffix):
    if isinstance(found, str):
        # The shortest digits that give a float32 again are that float32.
        if isinstance(sent, float) and math.isfinite(sent) and abs(float(found)) < 3.5e38:
            with np.errstate(over="ignore"):
                if float(np.float32(found)) == sent:
                    return True
        found = int(found) if found.lstrip("-").isdecimal() else float(found)
    if suffix == "bin" and math.isfinite(found) and math.isfinite(sent):
        return abs(Fraction(found) - Fraction(sent)) <= min(1e-3, 1e-6 * max(abs(sent), 1))
    return found == sent or (math.isnan(found) and math.isnan(sent))


def check(cli, data, sources, target, options=()):
    pool = NAMES[:3] if {"las", "laz"} & set(sources) else NAMES
    names = data.draw(st.lists(st.sampled_from(pool), min_size=1, max_size=3, unique=True))
    tiles, paths = [], [Path(f"in{number}.{source}") for number, source in enumerate(sources)]
    for number, source in enumerate(sources):
        x = np.arange(ROWS, dtype="f4") + ROWS * number + 0.5
        fields = {
            name: data.draw(st.sampled_from(TYPES[source]).flatmap(values_of), label=name) for name in names
        }
        tiles.append({"x": x, "y": x * 0 + 0.25, "z": x * 0 + 0.75, **fields})
        save(paths[number], tiles[-1])
    columns = ("--columns", ",".join(tiles[0])) if "bin" in sources else ()
    output = Path(f"out.{target}")
    ran = cli("downsample", *paths, "--voxel-size", 1, *columns, *options, "-o", output, "--overwrite")
    if ran.status:
        cannot_hold = target in REFUSALS and any(REFUSALS[target].format(name) in ran.err for name in names)
        assert cannot_hold or (len(sources) > 1 and "to join the other inputs" in ran.err), ran.err
        return
    order = cli("info", paths[0], *columns, "--json").json["types"]
    back = load(output, list(order))
    for name in tiles[0]:
        sent = [value for tile in tiles for value in tile[name].tolist()]
        found = back.get(f"original_{name}", back[name])
        is_in_ticks = name in ("t", "intensity", "gps_time") and all(isinstance(one, int) for one in sent)
        if target == "bin" and is_in_ticks:  # such a measurement may lose a millionth of its span
            assert np.abs(np.subtract(found, sent, dtype=object)).max() <= 1e-6 * (max(sent) - min(sent))
        elif not all(arrived(*pair, target) for pair in zip(found, sent, strict=True)):
            assert f"{name} has long integers" in ran.err, (name, sent, found, ran.err)


@pytest.mark.parametrize("target", WRITABLE)
@pytest.mark.parametrize("source", TYPES)
@settings(max_examples=max(4, settings().max_examples // 20))
@given(data=st.data())
@pytest.mark.slow
def test_one_file(cli, source, target, data):
    check(cli, data, [source], target, ("--keep", data.draw(st.sampled_from(["first", "centroid"]))))


@pytest.mark.parametrize("target", WRITABLE)
@settings(max_examples=max(15, settings().max_examples // 4))
@given(data=st.data())
@pytest.mark.slow
def test_joined_tiles(cli, target, data):
    kinds = data.draw(st.sampled_from([("las", "laz"), ("ply", "pcd", "csv", "npy", "feather", "parquet")]))
    sources = data.draw(st.lists(st.sampled_from(kinds), min_size=2, max_size=3))
    limit = data.draw(st.sampled_from([(), ("--memory-limit", "100G")]))
    check(cli, data, sources, target, ("--keep", "first", *limit))
