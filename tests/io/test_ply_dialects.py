"""PLY as its writers save it: over several lines, with decimal commas, and Gaussian splats."""

import math
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits

import voxcli
from voxcli.io.reading import Reading, read_chunks

plyfile = pytest.importorskip("plyfile")
pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

NAMES = ("x", "y", "z", "nx", "ny", "nz", "red", "green", "blue")
C0 = 0.28209479177387814


def write_realsense(count, ending="\n", mark=".", faces=2, splits=(3, 6)):
    random = np.random.default_rng(count)
    table = np.column_stack([random.normal(size=(count, 6)).round(4), random.integers(0, 256, (count, 3))])
    lines = [
        "ply",
        "format ascii 1.0",
        "comment pointcloud saved from Realsense Viewer",
        f"element vertex {count}",
    ]
    lines += [f"property {'float32' if place < 6 else 'uchar'} {name}" for place, name in enumerate(NAMES)]
    lines += [f"element face {faces}", "property list uchar int vertex_indices", "end_header"]
    for row in table:
        lines += [
            "".join(f"{value:g} " for value in part).replace(".", mark) for part in np.split(row, splits)
        ]
    Path("a.ply").write_bytes(ending.join([*lines, *["3 0 1 2 "] * faces, ""]).encode())
    return table.astype("f4")


@pytest.mark.parametrize("splits", [(), (3, 6), (6,), tuple(range(1, 9))])
@pytest.mark.parametrize(("ending", "mark"), [("\n", "."), ("\r\n", ","), ("\n\n", ".")])
@pytest.mark.parametrize(("count", "rows"), [(7, 1), (7, 5), (6000, None)])
def test_vertices_over_several_lines(count, rows, ending, mark, splits):
    table = write_realsense(count, ending, mark, splits=splits)
    chunks = list(read_chunks("a.ply", Reading(), rows))
    assert_same_bits(np.concatenate([chunk.table(NAMES, "f4") for chunk in chunks]), table)


@pytest.mark.parametrize(
    ("line", "changed", "words"),
    [
        (25, "", "red is declared as uint8"),
        (23, "1 2 x", "line 23 has 'x' for z"),
        (21, "1 2", "line 20 has 11 values"),
    ],
)
def test_a_damaged_vertex_shifts_no_other(line, changed, words):
    write_realsense(7)
    lines = Path("a.ply").read_text().split("\n")
    lines[line - 1] = changed
    Path("a.ply").write_text("\n".join(lines))
    with pytest.raises(voxcli.DataError, match=words):
        voxcli.read("a.ply")


HEADERS = {
    "ply": "ply\nformat ascii 1.0\nelement vertex 1\n"
    "property float x\nproperty float y\nproperty float z\nend_header",
    "pcd": "# .PCD v0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii",
}


@pytest.mark.parametrize("suffix", HEADERS)
def test_decimal_commas(suffix):
    (path := Path(f"a.{suffix}")).write_text(f"{HEADERS[suffix]}\n5648298,097 -0,5 1,5e2\n")
    assert voxcli.read(path).table("xyz", "f8").tolist() == [[5648298.097, -0.5, 150]]
    for row in ("1,234 5 6", "1,5 2.5 3"):
        path.write_text(f"{HEADERS[suffix]}\n{row}\n")
        with pytest.raises(voxcli.DataError, match="decimals or thousands"):
            voxcli.read(path)


def test_a_list_that_is_declared_and_never_filled():
    header = HEADERS["ply"].replace("end_header", "property list uchar int vertex_indices\nend_header")
    Path("a.ply").write_text(f"{header}\n1.5 2 3\n")
    assert voxcli.read("a.ply").table("xyz", "f4").tolist() == [[1.5, 2, 3]]
    Path("a.ply").write_text(f"{header}\n1.5 2\n4 5 6\n")
    with pytest.raises(voxcli.DataError, match="line 9 has 2 values instead of 3"):
        voxcli.read("a.ply")


def write_ply(path, text=False, **elements):
    described = [plyfile.PlyElement.describe(rows, name) for name, rows in elements.items()]
    plyfile.PlyData(described, text=text).write(path)


def check_splats(path):
    stored, cloud = plyfile.PlyData.read(path)["vertex"].data, voxcli.read(path)
    assert cloud.names == (*stored.dtype.names, "red", "green", "blue", "alpha")
    for name in stored.dtype.names:
        assert_same_bits(cloud[name], stored[name])
    for number, name in enumerate(("red", "green", "blue")):
        expected = [min(max(0.5 + C0 * value, 0), 1) for value in stored[f"f_dc_{number}"].tolist()]
        np.testing.assert_allclose(cloud[name], expected, atol=1e-6)
    np.testing.assert_allclose(
        cloud["alpha"], [1 / (1 + math.exp(-one)) for one in stored["opacity"]], atol=1e-6
    )
    assert_same_bits(
        np.concatenate([chunk["alpha"] for chunk in read_chunks(path, Reading(), 300)]), cloud["alpha"]
    )


@pytest.mark.parametrize(
    ("kind", "text", "count"), [("f4", False, 9000), ("f8", False, 9000), ("f4", True, 50), ("f4", False, 0)]
)
def test_splats(kind, text, count):
    columns = np.random.default_rng(0).normal(0, 2, (7, count)).astype(kind)
    write_ply("a.ply", text, vertex=np.rec.fromarrays(columns, names="x,y,z,f_dc_0,f_dc_1,f_dc_2,opacity"))
    check_splats("a.ply")


def test_only_a_job_that_uses_the_colours_computes_them(monkeypatch):
    write_ply(
        "a.ply", vertex=np.rec.fromarrays(np.zeros((7, 2), "f4"), names="x,y,z,f_dc_0,f_dc_1,f_dc_2,opacity")
    )
    grid = voxcli.Grid(1)
    assert voxcli.voxelize("a.ply", grid, features=["R"]).features.tolist() == [[1]]
    assert voxcli.voxelize("a.ply", grid, features=["x"], where="alpha==0.5").counts.tolist() == [2]
    monkeypatch.delattr("voxcli.io.ply.splats._colour")
    assert voxcli.voxelize("a.ply", grid, stats="opacity:max").counts.tolist() == [2]


def test_real_splats_have_their_colour_and_stay_splats(cli, data):
    check_splats(path := data / "splats/train_1000.ply")
    assert cli("view", path, "--color", "rgb", "-o", "a.png").status == 0
    assert cli("downsample", path, "--voxel-size", 1, "--keep", "first", "-o", "a.ply").status == 0
    before, after = (plyfile.PlyData.read(one)["vertex"] for one in (path, "a.ply"))
    assert set(after["opacity"]) <= set(before["opacity"])
    thinned = voxcli.read("a.ply")
    np.testing.assert_allclose(thinned["alpha"], 1 / (1 + np.exp(-after["opacity"])), atol=1e-6)
    np.testing.assert_allclose(thinned["red"], (0.5 + C0 * after["f_dc_0"]).clip(0, 1), atol=1e-6)


def unpacked_by_hand(path):
    ply = plyfile.PlyData.read(path)
    for number, (position, rotation, scale, colour) in enumerate(ply["vertex"].data.tolist()):
        chunk, splat = ply["chunk"][number // 256], {}

        def between(name, fraction, chunk=chunk):
            low, high = (
                (chunk[f"{end}_{name}"] for end in ("min", "max"))
                if "min_" + name in chunk.dtype.names
                else (0, 1)
            )
            return float(low) + (float(high) - float(low)) * fraction

        for place, (axis, start, stop) in enumerate((("x", 0, 11), ("y", 11, 21), ("z", 21, 32))):
            most = 2 ** (stop - start) - 1
            splat[axis] = between(axis, int(f"{position:032b}"[start:stop], 2) / most)
            splat[f"scale_{place}"] = between(f"scale_{axis}", int(f"{scale:032b}"[start:stop], 2) / most)
        *channels, alpha = colour.to_bytes(4, "big")
        for place, name in enumerate(("red", "green", "blue")):
            value = between(name[0], channels[place] / 255)
            splat[name], splat[f"f_dc_{place}"] = min(max(value, 0), 1), (value - 0.5) / C0
        splat["alpha"] = alpha / 255
        parts = [
            (int(f"{rotation:032b}"[start : start + 10], 2) / 1023 - 0.5) * 2**0.5 for start in (2, 12, 22)
        ]
        parts.insert(rotation >> 30, max(1 - sum(part**2 for part in parts), 0) ** 0.5)
        splat.update({f"rot_{place}": part for place, part in enumerate(parts)})
        for name in ply["sh"].data.dtype.names if "sh" in ply else ():
            byte = int(ply["sh"][number][name])
            splat[name] = ({0: 0, 255: 1}.get(byte, (byte + 0.5) / 256) - 0.5) * 8
        yield splat


def check_packed(path):
    expected, cloud = list(unpacked_by_hand(path)), voxcli.read(path)
    assert set(cloud.names) == {*expected[0], "opacity"}
    for name in expected[0]:
        np.testing.assert_allclose(cloud[name], [splat[name] for splat in expected], atol=1e-5, err_msg=name)
    assert np.isfinite(cloud["opacity"]).all()
    np.testing.assert_allclose(1 / (1 + np.exp(-cloud["opacity"])), cloud["alpha"], atol=0.3 / 255)
    streamed = [chunk.table(cloud.names, "f4") for chunk in read_chunks(path, Reading(), 100)]
    assert_same_bits(np.concatenate(streamed), cloud.table(cloud.names, "f4"))


def test_real_packed_splats(data):
    check_packed(data / "splats/compressed.ply")
    bounds = voxcli.read(data / "splats/compressed.ply").bounds()
    np.testing.assert_allclose(bounds, [(-1.395, -0.896, 0.297), (-1.093, -0.667, 0.549)], atol=6e-4)


@pytest.mark.parametrize("is_new", [False, True])
def test_packed_splats_of_many_chunks(is_new):
    random = np.random.default_rng(0)
    stems = ["x", "y", "z", "scale_x", "scale_y", "scale_z", *"rgb" * is_new]
    names = [f"{end}_{stem}" for stem in stems for end in ("min", "max")]
    chunk = np.rec.fromarrays(random.normal(size=(len(names), 17)).astype("f4"), names=names)
    words = "packed_position,packed_rotation,packed_scale,packed_color"
    vertex = np.rec.fromarrays(random.integers(0, 2**32, (4, 4200), "u4"), names=words)
    sh = np.rec.fromarrays(random.integers(0, 256, (2, 4200), "u1"), names="f_rest_0,f_rest_1")
    write_ply("a.ply", chunk=chunk, vertex=vertex, **{"sh": sh} if is_new else {})
    check_packed("a.ply")
    for lacking in ({"chunk": chunk[:16]}, {}, {"chunk": chunk, "sh": sh[:9]}):
        write_ply("a.ply", vertex=vertex, **lacking)
        with pytest.raises(voxcli.DataError, match="packed splats"):
            voxcli.read("a.ply")
