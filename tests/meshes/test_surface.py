"""`--mesh surface`: its cells, its points' fields, and how it goes with the other options."""

import itertools

import numpy as np
import pytest
from backends.conftest import backend  # noqa: F401
from meshes.shapes import (
    CORNERS,
    CUBE,
    REAL,
    cells_of,
    geometry,
    mesh,
    obj_text,
    off_the_borders,
    touches,
    written,
)
from operations.test_shortcut import BOX, EXAMPLES
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import Grid
from voxcli.options.table import taken_by
from voxcli.request import FIELDS, Request

KNOT = SAMPLES / "shapes/knot.ply"
SLANTED = np.array([(0.3, 0.2, 0.1), (7.6, 1.1, 2.3), (1.9, 6.4, 5.2)])


def as_bytes(result):
    return result.meta, result.warnings, {name: one.tobytes() for name, one in result.arrays().items()}


def shell(*sides):
    cells = itertools.product(*map(range, sides))
    return {
        cell for cell in cells if any(own in (0, side - 1) for own, side in zip(cell, sides, strict=True))
    }


@pytest.mark.parametrize("name", REAL)
def test_the_cells_of_real_meshes_are_open3ds(data, name):
    open3d, trimesh = pytest.importorskip("open3d"), pytest.importorskip("trimesh")
    loaded = trimesh.load(data / name, force="mesh", process=False)
    theirs = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(loaded.vertices), open3d.utility.Vector3iVector(loaded.faces)
    )
    size, box = off_the_borders(loaded.vertices, 61)
    grid = open3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds(theirs, size, box[:3], box[3:])
    expected = {tuple(voxel.grid_index) for voxel in grid.get_voxels()}
    for given in (
        data / name,
        loaded,
        theirs,
        open3d.t.geometry.TriangleMesh.from_legacy(theirs, open3d.core.float64),
    ):
        assert cells_of(voxcli.voxelize(given, Grid(size, box))) == expected


@pytest.mark.parametrize(
    ("side", "grid", "cells"),
    [
        (1, Grid(resolution=7), 7),
        (1, Grid(resolution=1), 1),
        (1, Grid(0.25), 5),
        (0.3, Grid(0.1), 4),
        (0.7, Grid(0.1), 8),
    ],
)
def test_a_face_on_a_border_is_in_the_upper_cell_unless_it_is_a_cubes_far_face(side, grid, cells):
    result = voxcli.voxelize(written("a.obj", obj_text(CORNERS * side)), grid)
    assert (result.spatial_shape, cells_of(result), result.warnings) == (
        (cells,) * 3,
        shell(*[cells] * 3),
        (),
    )


def test_a_mesh_far_from_the_origin_keeps_its_cells():
    result = voxcli.voxelize(
        written("a.obj", obj_text(CORNERS + np.array([4e5, 5e6, 30]))), Grid(0.05), reduce="mean"
    )
    assert cells_of(result) == shell(21, 21, 21)
    assert np.abs(result.features - result.centers()).max() < 0.02501


def test_each_triangle_in_a_cell_is_one_point(backend):  # noqa: F811
    xyz = np.random.default_rng(0).uniform(0, 5, (9, 3))
    result = voxcli.voxelize(
        mesh(xyz, np.arange(9).reshape(3, 3)), Grid(1, (0, 0, 0, 5, 5, 5)), backend=backend
    )
    cells = itertools.product(range(5), repeat=3)
    counts = {cell: sum(touches(one, cell) for one in xyz.reshape(3, 3, 3)) for cell in cells}
    assert dict(zip(map(tuple, result.cells().tolist()), result.counts, strict=True)) == {
        cell: count for cell, count in counts.items() if count
    }
    assert result.meta["points"] == result.counts.sum()


@pytest.mark.parametrize("options", [{"reduce": "max"}, {"stats": "count,red:median"}, {"mesh": "solid"}])
def test_every_backend_gives_the_same_bytes(backend, options):  # noqa: F811
    if backend == "ascend" and "mesh" in options:
        options = {**options, "reduce": "min"}  # its sums have another order
    vase = mesh(*(own := geometry(SAMPLES / "shapes/vase.obj")), red=own[0][:, 0].astype("f4"))
    results = [
        voxcli.voxelize(vase, Grid(resolution=9), backend=name, point_map=True, **options)
        for name in (backend, "numpy")
    ]
    assert as_bytes(results[0]) == as_bytes(results[1])


def test_the_threads_change_no_byte():
    one, three = (
        voxcli.voxelize(KNOT, Grid(resolution=600), reduce="mean", threads=count) for count in (1, 3)
    )
    assert len(one) > 1 << 19
    assert as_bytes(one) == as_bytes(three)


def test_fields_are_interpolated_and_classes_come_from_the_nearest_vertex():
    slope, classes = np.array([3.0, -2, 5]), np.array([4, 40, 400], np.uint16)
    given = mesh(
        SLANTED, [(0, 1, 2)], heat=SLANTED @ slope, red=np.uint8([77] * 3), label=classes, part=classes
    )
    options = {"features": "x,y,z,heat,red,label,part", "dtype": "float64"}
    result = voxcli.voxelize(given, Grid((0.5, 0.25, 1)), labels=classes + 1, **options)
    xyz, (heat, red, label, part) = result.features[:, :3], result.features[:, 3:].T
    assert (np.abs(xyz - result.centers()) <= np.array([0.25, 0.125, 0.5]) + 1e-9).all()
    np.testing.assert_allclose((xyz - SLANTED[0]) @ np.cross(*(SLANTED[1:] - SLANTED[0])), 0, atol=1e-9)
    np.testing.assert_allclose(heat, xyz @ slope, atol=1e-9)
    nearest = classes[np.linalg.norm(xyz[:, None] - SLANTED, axis=2).argmin(axis=1)]
    assert set(red) == {77}
    for found in (label, part, result.labels - 1):
        np.testing.assert_array_equal(found, nearest)


@pytest.mark.parametrize("kind", ["surface", "solid"])
def test_the_point_map_has_a_row_for_each_vertex(cli, kind):
    xyz = np.array([*CORNERS, (0.5, 0.5, 0.5), (9, 9, 9), (np.nan, 0, 0)])
    flags = ("--resolution", 5, "--point-map", "--mesh", kind, "--order", "xyz")
    assert cli("voxelize", written("a.obj", obj_text(xyz)), *flags, "-o", "a.npz").status == 0
    result = voxcli.load("a.npz")
    centre = [2, 2, 2] if kind == "solid" else [-1] * 3
    assert result.to_points(result.coords, -1).tolist() == [
        *(CORNERS * 4).tolist(),
        centre,
        [-1] * 3,
        [-1] * 3,
    ]
    assert result.meta["mesh_counts"] == {
        "vertices": 11,
        "triangles": 12,
        "filled_voxels": 27 * (kind == "solid"),
    }
    assert result.meta == voxcli.voxelize("a.obj", Grid(resolution=5), mesh=kind, order="xyz").meta


def test_triangles_with_no_area_do_no_harm():
    flat = [(0, 0, 0), (0, 0, 1), (1, 3, 1), (0, 8, 1)]
    given = mesh([*CORNERS, (0, 0, 0.5)], [*CUBE, *flat], label=np.arange(9))
    result = voxcli.voxelize(given, Grid(resolution=6), reduce="mean", labels="label")
    assert cells_of(result) == shell(6, 6, 6)
    assert np.abs(result.features - result.centers()).max() < 1 / 12 + 1e-6
    assert len(voxcli.voxelize(mesh(CORNERS, [(3, 3, 3)]), Grid(resolution=6), mesh="solid")) == 1


def test_triangles_that_reach_no_cell_are_counted():
    given = mesh([*CORNERS, (np.inf, 0, 0), (0, np.nan, 0)], [(0, 1, 8), *CUBE, (9, 1, 2)])
    result = voxcli.voxelize(given, Grid(0.25, (-1, 0, 0, 0.75, 2, 2)), reduce="mean")
    assert cells_of(result) == {(x + 4, y, z) for x, y, z in shell(5, 5, 5) if x < 3}
    assert np.abs(result.features - result.centers()).max() < 0.1251
    assert [result.meta["dropped"][cause] for cause in ("non_finite", "out_of_range")] == [2, 2]
    for kind in ("surface", "solid"):
        assert (
            "no point is inside" in voxcli.voxelize(given, Grid(1, (5, 5, 5, 6, 6, 6)), mesh=kind).warnings[0]
        )
        assert not len(voxcli.voxelize(mesh(CORNERS * np.nan, CUBE), Grid(resolution=4), mesh=kind))


def test_steps_move_the_mesh_and_filter_its_points():
    turn = np.array([(0.6, -0.8, 0, 1), (0.8, 0.6, 0, 2), (0, 0, 1, 3)])
    moved = voxcli.voxelize(
        mesh(SLANTED * 2 @ turn[:, :3].T + turn[:, 3], [(0, 1, 2)]), Grid(0.37), reduce="mean"
    )
    steps = {"transform": turn, "scale": dict.fromkeys("xyz", 2), "reduce": "mean"}
    result = voxcli.voxelize(mesh(SLANTED, [(0, 1, 2)]), Grid(0.37), **steps)
    assert_same_bits(result.coords, moved.coords)
    np.testing.assert_allclose(result.features, moved.features, atol=1e-5)
    # No vertex passes, but the middle of the triangle does.
    part = voxcli.voxelize(mesh(SLANTED, [(0, 1, 2)]), Grid(0.37), where="x>2.5 and x<6", shuffle=1, **steps)
    x = ((result.features - turn[:, 3]) @ turn[:, :3])[:, 0] / 2
    assert_same_bits(part.coords, result.coords[(x > 2.5) & (x < 6)])
    assert part.meta["dropped"]["where"] == len(result) - len(part) > 0


def test_rounding_to_the_nearest_cell_shifts_the_grid_by_a_half():
    given = mesh(SLANTED, [(0, 1, 2)])
    nearest, shifted = (
        voxcli.voxelize(given, Grid(1), rounding="nearest"),
        voxcli.voxelize(given, Grid(1, origin=[-0.5] * 3)),
    )
    np.testing.assert_array_equal(nearest.centers(), shifted.centers())


@pytest.mark.parametrize(
    "labels", [(), ("--labels", "a.label", "--labels", "b.label", "--labels", "c.label")]
)
def test_meshes_and_clouds_join(cli, labels):
    names = [
        written("a.obj", obj_text()),
        written("b.xyz", "2.1 2.1 2.1\n"),
        written("c.obj", obj_text(CORNERS + 3)),
    ]
    for name, count, label in zip("abc", (8, 1, 8), (1, 2, 3), strict=True):
        np.full(count, label, "<u4").tofile(f"{name}.label")
    assert cli("voxelize", *names, "--voxel-size", 0.25, *labels, "-o", "a.npz").status == 0
    result, cube = voxcli.load("a.npz"), shell(5, 5, 5)
    assert cells_of(result) == cube | {(8, 8, 8)} | {(x + 12, y + 12, z + 12) for x, y, z in cube}
    assert not labels or result.labels.tolist() == [1] * 98 + [2] + [3] * 98


def test_what_takes_only_the_vertices(cli):
    path = written("a.obj", obj_text())
    asked = voxcli.voxelize(path, Grid(0.1), mesh="vertices")
    assert (len(asked), asked.warnings, "mesh_counts" in asked.meta) == (8, (), False)
    for result in (
        voxcli.voxelize(path, Grid(0.1), max_points=9),
        voxcli.voxelize(voxcli.read(path), Grid(0.1)),
    ):
        assert len(result) == 8 and "only its vertices count" in result.warnings[0]
    assert len(voxcli.downsample(path, 0.1).cloud) == 8
    assert (
        "--mesh is not used"
        in cli("voxelize", path, "--resolution", 4, "--mesh", "solid", "--max-points", 1).err
    )
    assert (
        "no faces to fill" in cli("voxelize", SAMPLES / "room.ply", "--resolution", 4, "--mesh", "solid").err
    )


def test_a_mesh_is_not_streamed_as_its_vertices(cli, monkeypatch):
    monkeypatch.setattr("voxcli.aggregation.plan.SMALL_BYTES", 0)
    expected = len(voxcli.voxelize(mesh(*geometry(KNOT)), Grid(0.05)))
    for limit in ((), ("--memory-limit", "100G")):
        assert cli("voxelize", KNOT, "--voxel-size", 0.05, *limit, "--json").json["voxels"] == expected > 1440


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--resolution", 900_000), "use a lower --resolution"),
        (("--resolution", 8000, "--mesh", "solid"), "its solid, of some"),
        (("--voxel-size", 1e-7), "the limit for a mesh is 2,000,000"),
        (("--voxel-size", 1e-14, "--range", "0,0,0,1e-13,1e-13,1e-13"), "too far to place"),
        (("--voxel-size", 1, "--coordinates", "cylindrical"), "give --mesh vertices"),
        (("--voxel-size", 1, "--range", "0,0,0,1,1,1", "--clamp"), "give --mesh vertices"),
        (("--voxel-size", 1, "--mesh", "solid", "--where", "z>0"), "cut it with --range"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_cell_is_found(cli, monkeypatch, flags, said):
    monkeypatch.setattr("voxcli.backends.triangles.Triangles.pieces", None)
    ran = cli("voxelize", written("a.obj", obj_text()), *flags, "--backend", "numpy")
    assert ran.status and "a.obj" in ran.err and said in ran.err


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        (Grid(resolution=9), {}),
        (Grid(0.3), {"order": "xyz", "dtype": "float64"}),
        (Grid(0.3, (0, 0, 0, 2, 2, 2)), {"backend": "numpy", "threads": 2}),
        (Grid(0.3, (0, 0, 0, 2, 2, 2)), {}),
        (Grid(1, (9, 9, 9, 10, 10, 10)), {}),
    ],
)
def test_the_short_cut_for_cells_alone_gives_what_the_driver_gives(grid, options):
    trimesh, (xyz, triangles) = pytest.importorskip("trimesh"), geometry(KNOT)
    for vertices in (xyz, np.where(np.arange(len(xyz))[:, None] == 5, np.nan, xyz)):
        given = trimesh.Trimesh(vertices, triangles, process=False)
        short, long = (voxcli.voxelize(one, grid, features=[], **options) for one in (given, [given]))
        assert as_bytes(short) == as_bytes(long)


@pytest.mark.parametrize("name", [name for name in FIELDS if name in taken_by("voxelize")])
def test_no_option_is_lost_in_the_short_cut(name):
    given = pytest.importorskip("trimesh").Trimesh(CORNERS * 3, CUBE, process=False)

    def outcome(may_cut_short):
        voxelizer = voxcli.Voxelizer.__new__(voxcli.Voxelizer)
        voxelizer.__setstate__(Request(Grid(1, BOX), **{"features": (), **EXAMPLES[name]}))
        voxelizer._shortcut.takes_meshes &= may_cut_short
        try:
            return as_bytes(voxelizer(given))
        except voxcli.VoxcliError as error:
            return str(error)

    assert outcome(True) == outcome(False)
