"""Mesh files as they come."""

import base64
import json
import os
import struct
import sys
from pathlib import Path

import numpy as np
import plyfile
import pytest
from meshes.shapes import CORNERS, CUBE, QUADS, cells_of, geometry, mesh, obj_text, written

import voxcli
from voxcli import Grid

GRID = Grid(resolution=6)
EXPECTED = cells_of(voxcli.voxelize(mesh(CORNERS, CUBE), GRID))
VERTICES = "".join(f"{x} {y} {z}\n" for x, y, z in CORNERS)
FACES = "".join(f"4 {a} {b} {c} {d}\n" for a, b, c, d in QUADS)
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 8\nproperty float x\nproperty float y\nproperty float z\n"
    f"element face 6\nproperty list uchar int vertex_indices\nend_header\n{VERTICES}{FACES}"
)
OBJ, OFF = obj_text(), f"OFF\n8 6 0\n{VERTICES}{FACES}"
FACETS = (
    "facet normal 0 0 0\nouter loop\n"
    + "".join(f"vertex {x} {y} {z}\n" for x, y, z in one)
    + "endloop\nendfacet\n"
    for one in CORNERS[CUBE]
)
STL = f"solid cube\n{''.join(FACETS)}endsolid cube\n"
BINARY_STL = b"solid, says the header".ljust(80) + struct.pack("<I", 12)
BINARY_STL += b"".join(struct.pack("<12fH", 0, 0, 0, *one.ravel(), 0) for one in CORNERS[CUBE])
BUFFER = CORNERS.astype("<f4").tobytes() + CUBE.astype("<u4").tobytes()


def gltf(uri="data:application/octet-stream;base64," + base64.b64encode(BUFFER).decode(), **changes):  # noqa: B008
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 8, "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": 36, "type": "SCALAR"},
        ],
        "bufferViews": [{"buffer": 0, "byteLength": 96}, {"buffer": 0, "byteOffset": 96, "byteLength": 144}],
        "buffers": [{"uri": uri, "byteLength": 240}],
    }
    return json.dumps(tree | changes)


def needing_trimesh(name):
    if name.lower().endswith(("stl", "gltf", "glb")):
        pytest.importorskip("trimesh")
    return name


def colours_by_side(result):
    """Those in the middle of the cube's sides, in the order of `QUADS`."""
    rows = dict(zip(map(tuple, result.cells().tolist()), result.colours().tolist(), strict=True))
    return [rows[cell] for cell in ((0, 2, 3), (5, 2, 3), (2, 0, 3), (2, 5, 3), (2, 3, 0), (2, 3, 5))]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.OBJ", OBJ),
        ("a.obj", "\ufeff# a cube\n" + OBJ.replace(" ", "\t").replace("\n", " # so\n")),
        ("a.obj", OBJ.replace(".", ",")),
        ("a.obj", OBJ.replace("f 1 2 4 3", "vt 0 0\nvn 1 0 0\ng side\ns off\nl 1 8\nf 1/1/1 2//1 4/1 3")),
        ("a.obj", "".join(obj_text(CORNERS[quad], []) + "f -4 -3 -2 -1\n" for quad in QUADS)),
        ("a.off", OFF),
        ("a.off", OFF.replace("OFF\n", "OFF")),
        ("a.off", "# a cube\n" + OFF.replace("OFF\n", "off # so\n")),
        ("a.off", OFF.removeprefix("OFF\n")),
        ("a.ply", PLY),
        ("a.ply", PLY.replace("vertex_indices", "vertex_index")),
        ("a.stl", STL),
        ("a.stl", STL.upper()),
        ("a.gltf", gltf()),
    ],
    ids=lambda value: value[:12],
)
def test_a_cube_as_users_save_it(name, text, ending):
    result = voxcli.voxelize(written(needing_trimesh(name), text.replace("\n", ending)), GRID)
    assert (cells_of(result), result.meta["mesh_counts"]["triangles"], result.warnings) == (EXPECTED, 12, ())


def test_other_forms_of_a_cube():
    strip = PLY.replace("face 6", "tristrips 1").replace(FACES, "18 0 1 2 3 6 7 4 5 0 1 -1 3 1 7 5 -1 0 2\n")
    strip = strip.replace("18 0", "20 0").replace("-1 0 2\n", "-1 0 2 4 6\n")
    for name, content in (
        ("a.obj", OBJ.replace("f 1 2", "f 1 \\\n 2")),
        ("a.ply", strip),
        ("a.stl", BINARY_STL + bytes(99)),
    ):
        assert cells_of(voxcli.voxelize(written(needing_trimesh(name), content), GRID)) == EXPECTED
    a, b, c = CORNERS[geometry("a.ply")[1]].transpose(1, 0, 2)
    assert (
        np.einsum("ij,ij->i", np.cross(b - a, c - a), a - 0.5) > 0
    ).all()  # the strips' triangles face outwards


@pytest.mark.parametrize("first", range(8))
@pytest.mark.parametrize("turn", [1, -1])
def test_a_concave_polygon_keeps_its_notch(first, turn):
    ring = np.roll([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], first, 0)[::turn]
    xyz, triangles = geometry(written("a.obj", obj_text(np.insert(ring, 1, 0, axis=1), [range(8)])))
    a, b, c = xyz[triangles].transpose(1, 0, 2)
    areas = np.cross(b - a, c - a)[:, 1] * -turn / 2
    assert (areas.sum(), areas.min() >= 0) == (7, True)


@pytest.mark.parametrize("form", [{"text": True}, {"byte_order": "<"}])
def test_a_plys_faces_have_colours_and_labels(form):
    polygons = [QUADS[0], *CUBE[2:4], *QUADS[2:]]
    sides = [0, 1, 1, 2, 3, 4, 5]
    rows = [
        (side, corners, np.zeros(side, "f4"), 40 * side, 0, 9)
        for side, corners in zip(sides, polygons, strict=True)
    ]
    layout = [
        ("label", "i2"),
        ("vertex_indices", "O"),
        ("texcoord", "O"),
        *((name, "u1") for name in ("red", "green", "blue")),
    ]
    faces = plyfile.PlyElement.describe(np.array(rows, layout), "face", val_types={"texcoord": "f4"})
    vertices = plyfile.PlyElement.describe(np.rec.fromarrays(CORNERS.T, names="x,y,z"), "vertex")
    plyfile.PlyData([faces, vertices], comments=["TextureFile a.png"], **form).write("a.ply")
    result = voxcli.voxelize("a.ply", GRID, labels="label")
    assert colours_by_side(result) == [[40 * side, 0, 9] for side in range(6)]
    assert set(result.labels) == set(range(6))
    assert "has a texture, which is left out" in result.warnings[0]
    assert voxcli.read("a.ply").names == ("x", "y", "z")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("block_bytes", [8, 50, 999])
def test_binary_faces_of_any_lengths_across_blocks(monkeypatch, order, block_bytes):
    monkeypatch.setattr("voxcli.io.ply.lists._BLOCK_BYTES", block_bytes)
    faces = [*CUBE[:4], [], [], *QUADS[2:4], *CUBE[8:10], QUADS[5]]
    head = PLY.partition("end_header")[0].replace("face 6", "face 11").replace("uchar int", "short int")
    head = head.replace("ascii", "binary_big_endian" if order == ">" else "binary_little_endian")
    rows = (struct.pack(f"{order}h{len(face)}iH", len(face), *face, 300 + n) for n, face in enumerate(faces))
    content = f"{head}property ushort part\nend_header\n".encode() + CORNERS.astype(f"{order}f4").tobytes()
    content += b"".join(rows)
    np.testing.assert_array_equal(geometry(written("a.ply", content))[1], CUBE)
    assert set(voxcli.voxelize("a.ply", GRID, labels="part").labels) == set(range(300, 311)) - {304, 305}
    with pytest.raises(voxcli.DataError, match="promises 11 face rows but the file holds 10"):
        voxcli.read(written("a.ply", content[:-1]))


@pytest.mark.parametrize("colour", ["1.0 0.2 0.0 0.5", "255 51 0"])
def test_the_colours_of_off_and_obj(colour):
    by_face = OFF.replace(FACES, FACES.replace("\n", f" {colour}\n", 5))
    assert colours_by_side(voxcli.voxelize(written("a.off", by_face), GRID)) == [[255, 51, 0]] * 5 + [
        [255] * 3
    ]
    coloured = VERTICES.replace("\n", f" {colour}\n")
    obj = "".join(f"v {line}\n" for line in coloured.splitlines()) + obj_text([])
    for name, text in (("a.off", "C" + OFF.replace(VERTICES, coloured)), ("a.obj", obj)):
        assert colours_by_side(voxcli.voxelize(written(name, text), GRID)) == [[255, 51, 0]] * 6
        assert voxcli.read(name)["red"].max() == 1


def test_an_objs_materials():
    text = "mtllib my lib.mtl\n" + OBJ.replace("f 5", "usemtl bark #2\nf 5").replace(
        "f 3", "usemtl leaf\nf 3"
    )
    missing = voxcli.voxelize(written("a.obj", text), GRID)
    assert (
        missing.meta["fields"] == ["x", "y", "z"]
        and "'my lib.mtl' is not in its folder" in missing.warnings[0]
    )
    written("my lib.mtl", "newmtl leaf\n\tKd 0 1 0\nmap_Kd leaf.png\n\nnewmtl bark #2\nKd 0.4 0.2 0\n")
    result = voxcli.voxelize("a.obj", GRID)
    assert colours_by_side(result) == [[255] * 3, *[[102, 51, 0]] * 2, *[[0, 255, 0]] * 3]
    assert "has a texture" in result.warnings[0]


def test_a_scenes_parts_are_in_their_places():
    nodes = [
        {"children": [1, 2], "scale": [2, 1, 1]},
        {"mesh": 0},
        {"mesh": 0, "translation": [3, 0, 1], "scale": [-1, 1, 1]},
    ]
    parts = [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "material": 0}]}]
    materials = [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0.2, 1]}}]
    path = written(needing_trimesh("a.gltf"), gltf(nodes=nodes, meshes=parts, materials=materials))
    xyz, triangles = geometry(path)
    assert sorted(xyz.tolist()) == sorted(
        [*(CORNERS * (2, 1, 1)).tolist(), *(CORNERS * (-2, 1, 1) + (6, 0, 1)).tolist()]
    )
    assert np.linalg.det(xyz[triangles]).sum() / 6 == pytest.approx(4)  # the mirrored part is not inside out
    assert np.unique(voxcli.voxelize(path, GRID).colours(), axis=0).tolist() == [[255, 0, 51]]


def test_the_colours_of_objects():
    trimesh, colours = pytest.importorskip("trimesh"), [[40 * side, 0, 9] for side in range(6)]
    by_face = trimesh.Trimesh(CORNERS, CUBE, face_colors=np.repeat(colours, 2, 0), process=False)
    assert colours_by_side(voxcli.voxelize(by_face, GRID)) == colours
    by_vertex = trimesh.Trimesh(CORNERS, CUBE, vertex_colors=[colours[3]] * 8, process=False)
    assert colours_by_side(voxcli.voxelize(trimesh.Scene(by_vertex), GRID)) == [colours[3]] * 6
    assert len(voxcli.downsample(by_face, 0.1).cloud) == 8


def test_vertex_colours_stay_interpolated_beside_face_colours():
    trimesh, grid = pytest.importorskip("trimesh"), Grid(0.125)
    graded = trimesh.Trimesh(CORNERS, CUBE, vertex_colors=(CORNERS * 255).astype("u1"), process=False)
    plain = trimesh.Trimesh(CORNERS + 2, CUBE, face_colors=[[9, 8, 7]] * 12, process=False)
    for both in ([graded, plain], trimesh.Scene([plain, graded]), [trimesh.Scene([plain, graded]), plain]):
        xyz, rgb = np.hsplit(voxcli.voxelize(both, grid, reduce="mean").features, 2)
        np.testing.assert_allclose(rgb, np.where(xyz[:, :1] < 1.5, xyz * 255, [9, 8, 7]), atol=1e-3)


def test_objects_with_no_faces_or_whose_faces_are_not_taken():
    trimesh = pytest.importorskip("trimesh")
    for points in (trimesh.PointCloud(CORNERS), trimesh.Trimesh(CORNERS, process=False)):
        result = voxcli.voxelize(points, GRID)
        assert (len(result), result.warnings) == (8, ())
    assert not len(voxcli.voxelize(trimesh.Trimesh(), GRID))
    cube = trimesh.Trimesh(CORNERS, CUBE)
    for result in (voxcli.downsample(cube, 0.1), voxcli.voxelize(trimesh.Scene(cube), GRID, max_points=1)):
        assert "12 faces, and only its vertices count" in result.warnings[0]
    with pytest.raises(voxcli.UsageError, match="vertices and faces"):
        voxcli.voxelize((CORNERS, CUBE), GRID)


def test_an_stl_of_several_solids_keeps_every_vertex():
    assert len(voxcli.read(written(needing_trimesh("a.stl"), STL + STL))) == 72


@pytest.mark.parametrize(
    "name", ['"my lib.mtl"', "MY LIB.MTL", "C:\\models\\my lib.mtl", "other.mtl ./a.mtl", "A.mtl"]
)
def test_a_material_file_as_exporters_name_it(name):
    for file in ("my lib.mtl", "a.mtl"):
        written(file, "newmtl a\nKd 0 1 0\n")
    result = voxcli.voxelize(written("a.obj", f"mtllib {name}\nusemtl a\n{OBJ}"), GRID)
    assert colours_by_side(result) == [[0, 255, 0]] * 6


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [
        ("0.8 0.2 0", "2 2 2", [204, 51, 0]),
        ("204 51 0", "127.5 0 0", [204, 51, 0]),
        ("1 0 0", "2 2 2", [255, 0, 0]),
    ],
)
def test_a_bright_material_does_not_darken_the_others(own, other, expected):
    written("a.mtl", f"newmtl own\nKd {own}\nnewmtl other\nKd {other}\n")
    path = written("a.obj", f"mtllib a.mtl\nusemtl own\n{obj_text(faces=QUADS[:5])}usemtl other\nf 2 6 8 4\n")
    assert colours_by_side(voxcli.voxelize(path, GRID))[:5] == [expected] * 5


def test_a_bad_gltfs_buffer_is_no_cloud(cli):
    written("shapes/a.gltf", json.dumps({"asset": {"version": "1.0"}, "buffers": {"a": {"uri": "data.bin"}}}))
    written("shapes/b.gltf", gltf("b.bin")[:40])
    for name in ("data", "b"):
        written(f"shapes/{name}.bin", BUFFER)
    planned = cli("batch", "shapes", "-o", "out", "--resolution", 4, "--dry-run", "--json").json["planned"]
    assert [Path(one["input"]).name for one in planned] == ["a.gltf", "b.gltf"]


def test_info_counts_the_triangles(cli):
    facts = cli("info", written("a.obj", OBJ), "--json").json
    assert (facts["points"], facts["triangles"], facts["warnings"]) == (8, 12, [])
    assert "12 triangles" in cli("info", "a.obj").out


def test_the_texture_of_a_real_scene_is_reported(cli, data):
    path = needing_trimesh(str(data / "meshes/CesiumMilkTruck.glb"))
    assert (
        "has a texture, which is left out"
        in cli("voxelize", path, "--resolution", 8, "--json").json["warnings"][0]
    )


@pytest.mark.parametrize(
    "way", ["../secret", "{}/secret", "sub/../../secret", "..%2Fsecret", "link", "file://{}/secret"]
)
def test_no_file_outside_the_meshs_folder_is_opened(cli, tmp_path, way):
    written("secret", BUFFER + b"\nnewmtl a\nKd 1 0 0\n")
    name = way.format(tmp_path)
    written("in/a.obj", f"mtllib {name}\nusemtl a\n{OBJ}")
    os.symlink(tmp_path / "secret", "in/link")
    assert cli("voxelize", "in/a.obj", "--resolution", 4, "--json").json["fields"] == ["x", "y", "z"]
    ran = cli("voxelize", written(needing_trimesh("in/a.gltf"), gltf(name)), "--resolution", 4)
    assert ran.status == 1 and "is not a file in its folder" in ran.err


def test_a_url_is_not_opened(cli, monkeypatch):
    monkeypatch.setattr("socket.socket", None)
    url = "http://example.invalid/a.bin"
    assert "not a file in its folder" in cli("info", written(needing_trimesh("a.gltf"), gltf(url))).err
    textured = gltf(images=[{"uri": url}], textures=[{"source": 0}])
    assert "has a texture" in cli("voxelize", written("a.gltf", textured), "--resolution", 4).err


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.obj", OBJ + "f 1 2 9\n", "index 9, which is out of range: there are 8 vertices, counted from 1"),
        ("a.obj", OBJ + "f 0 1 2\n", "index 0, which is out of range"),
        ("a.obj", OBJ + "f 1 2 -9\n", "out of range"),
        ("a.obj", OBJ + "f 1 2 3.5\n", "not a whole number"),
        ("a.obj", OBJ + "v 1 2\n", "a vertex has too few numbers (1 2)"),
        ("a.obj", OBJ + "f 1 2 x\n", "a face has 'x' for a number"),
        ("a.obj", "just words\n", "has no vertices"),
        ("a.off", OFF.replace("4 0 1", "4 8 1"), "index 8, which is out of range"),
        ("a.off", OFF.replace("8 6", "8 600000000000"), "promises 600,000,000,000 face lines"),
        ("a.off", OFF.replace("8 6", "8 5"), "1 more lines"),
        ("a.off", OFF.replace("4 0 1", "4e18 0 1"), "a face has too few numbers"),
        ("a.ply", PLY.replace("4 0 1", "4 -1 1"), "index -1, which is out of range"),
        ("a.ply", PLY[:-3], "a face has too few numbers"),
        ("a.stl", STL[:-30], "truncated"),
        ("a.stl", BINARY_STL[:-30], "promises 12 triangles but the file holds 11"),
        ("a.gltf", gltf()[:-30], "truncated"),
        ("a.gltf", gltf().replace('"count": 8', '"count": 7'), "index 7, which is out of range"),
        ("a.gltf", gltf().replace('"count": 8', '"count": 8, "sparse": {}'), "sparse"),
        ("a.gltf", gltf(extensionsRequired=["KHR_draco_mesh_compression"]), "is compressed"),
        ("a.gltf", gltf(accessors=[]), "is damaged"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_gets_a_clear_error(cli, name, content, said):
    ran = cli("voxelize", written(needing_trimesh(name), content), "--resolution", 4, "-o", "a.npz")
    assert (ran.status, Path("a.npz").exists()) == (1, False)
    assert f"{name}: " in ran.err and said in ran.err


def test_only_stl_and_gltf_need_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    assert "voxcli[mesh]" in cli("voxelize", written("a.stl", STL), "--resolution", 4).err
    for name, text in (("a.ply", PLY), ("a.obj", OBJ), ("a.off", OFF)):
        assert cli("voxelize", written(name, text), "--resolution", 4, "--json").json["voxels"] == 56


def test_a_folder_of_shapes_to_grids(cli):
    for name, content in {
        "a.ply": PLY,
        "b/b.obj": "mtllib b.mtl\nusemtl a\n" + obj_text(CORNERS * 9 - 4),
        "b/b.mtl": "newmtl a\nKd 1 0 0\n",
        "c.gltf": gltf("the%20buffer.bin"),
        "the buffer.bin": BUFFER,
    }.items():
        written(needing_trimesh(f"shapes/{name}"), content)
    command = ("batch", "shapes", "-o", "grids", "--resolution", 5, "--mesh", "solid", "--jobs", 1, "--json")
    assert cli(*command).json["done"] == 3
    assert all(voxcli.load(f"grids/{name}.npz").to_mask().sum() == 125 for name in ("a", "b/b", "c"))
    assert cli(*command).json["done"] == 0
    written("shapes/b/b.mtl", "newmtl a\nKd 0 0.0 1\n")
    assert cli(*command).json["done"] == 1
    assert voxcli.load("grids/b/b.npz").colours()[0].tolist() == [0, 0, 255]
    assert cli(*(6 if word == 5 else word for word in command)).status  # other settings
    assert cli(*command[:3], "binvox", *command[4:], "--to", "binvox").json["done"] == 3


@pytest.mark.parametrize("flags", [(), ("--resolution", 6, "--mesh", "solid", "--color", "count")])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_mesh_is_viewed(cli, flags):
    for output in ("a.png", "a.html"):
        ran = cli("view", written("a.obj", OBJ + "v 1e4 0 0\n"), *flags, "-o", output)
        assert ran.status == 0 and ("216 voxels" if flags else "98,306 voxels") in ran.out
