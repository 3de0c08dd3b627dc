"""`--mesh solid`, against SciPy's filling and libigl's winding numbers."""

import numpy as np
import pytest
from meshes.shapes import CORNERS, CUBE, REAL, geometry, mesh, off_the_borders
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import Grid

VASE, KNOT = (geometry(SAMPLES / "shapes" / name) for name in ("vase.obj", "knot.ply"))
ASLANT = CORNERS @ [(1, 0.3, 0.1), (-0.3, 1, 0.2), (-0.1, -0.2, 1)]  # it does not fill its box


def solid(xyz, triangles, grid):
    return voxcli.voxelize(mesh(xyz, triangles), grid, mesh="solid", features=()).to_mask()


def by_the_peers(xyz, triangles, grid):
    """The enclosed cells, and those that the mesh winds around."""
    igl, ndimage = pytest.importorskip("igl"), pytest.importorskip("scipy.ndimage")
    surface = voxcli.voxelize(mesh(xyz, triangles), grid, features=())
    mask, stored = surface.to_mask(), surface.meta["grid"]
    cells = np.indices(mask.shape).reshape(3, -1).T[:, ::-1] + stored["offset"]
    centres = stored["origin"] + (cells + 0.5) * stored["voxel_size"]
    windings = igl.winding_number(np.array(xyz, float), np.array(triangles, np.int64), centres)
    return ndimage.binary_fill_holes(mask), windings.reshape(mask.shape) > 0.5 + 1e-9


@pytest.mark.parametrize("name", REAL)
def test_real_meshes(data, name):
    pytest.importorskip("trimesh")
    given = geometry(data / name)
    # At 33, a dent in the bunny's base is seen only from cells that are not beside the surface.
    grid = Grid(resolution=33) if "bunny" in name else Grid(*off_the_borders(given[0], 16))
    np.testing.assert_array_equal(solid(*given, grid), np.logical_or(*by_the_peers(*given, grid)))


@pytest.mark.parametrize(
    "grid",
    [
        Grid(resolution=40),
        Grid((0.02, 0.05, 0.03)),
        Grid(0.03, (-0.9, -0.9, -0.6, 0.9, 0.9, 1.5)),
        Grid(0.02, (0, -0.4, 0.3, 0.4, 0.4, 1.1)),
    ],
)
def test_a_hole_does_not_leave_it_hollow(grid):
    enclosed, wound = by_the_peers(*VASE, grid)
    assert (wound & ~enclosed).sum() > enclosed.sum()
    np.testing.assert_array_equal(solid(*VASE, grid), enclosed | wound)
    np.testing.assert_array_equal(solid(VASE[0], VASE[1][:, ::-1], grid), enclosed | wound)  # inside out


@pytest.mark.parametrize("seed", range(12))
def test_soups_with_holes_and_doubles(seed):
    random, (xyz, triangles) = np.random.default_rng(seed), VASE if seed % 2 else KNOT
    kept = triangles[random.random(len(triangles)) < random.uniform(0.45, 1)]
    doubled = np.concatenate([kept, kept[: len(kept) * (seed % 4) // 3]])
    grid = Grid(*off_the_borders(xyz, 27))
    np.testing.assert_array_equal(solid(xyz, doubled, grid), np.logical_or(*by_the_peers(xyz, kept, grid)))


def flipped(triangles, chosen):
    return np.where(chosen[:, None], triangles[:, ::-1], triangles)


def two_sided(triangles):
    both = np.concatenate([triangles, np.roll(triangles[:, ::-1], 1, 1)])
    return np.random.default_rng(0).permutation(both)


DISORDERS = {
    "two-sided": two_sided,
    "partly two-sided": lambda own: np.concatenate([own, own[::2, ::-1]]),
    "twice": lambda own: np.concatenate([own, own]),
    "one flipped": lambda own: flipped(own, np.arange(len(own)) == 3),
    "all but one flipped": lambda own: flipped(own, np.arange(len(own)) != 3),
    "a mirrored half": lambda own: flipped(own, np.arange(len(own)) < len(own) / 2),
    "flipped at random": lambda own: flipped(own, np.random.default_rng(1).random(len(own)) < 0.5),
}


@pytest.mark.parametrize("disorder", DISORDERS.values(), ids=DISORDERS)
@pytest.mark.parametrize("given", [VASE, (ASLANT, CUBE), (ASLANT, CUBE[:10])], ids=["vase", "cube", "box"])
def test_faces_in_disorder_fill_as_those_in_order(given, disorder):
    (xyz, triangles), (size, bounds) = given, off_the_borders(given[0], 19)
    grid, unordered = Grid(size, bounds), disorder(triangles)
    expected = np.logical_or(*by_the_peers(xyz, triangles, grid))
    np.testing.assert_array_equal(solid(xyz, unordered, grid), expected)
    # As in an STL, with vertices of its own for each triangle, and with one that has no area.
    apart = xyz[np.append(unordered, unordered[0, [0, 0, 1]])]
    np.testing.assert_array_equal(solid(apart, np.arange(len(apart)).reshape(-1, 3), grid), expected)


def test_one_part_is_inside_out():
    xyz, box = np.concatenate([CORNERS, CORNERS * 0.7 + (1.3, 0, 0)]), CUBE[:10]
    grid = Grid(*off_the_borders(xyz, 23))
    expected = np.logical_or(*by_the_peers(xyz, [*box, *box + 8], grid))
    np.testing.assert_array_equal(solid(xyz, [*box, *box[:, ::-1] + 8], grid), expected)


def test_a_wall_that_is_seen_through_a_hole_is_not_turned():
    """Two boxes touch, and the first has no lid. Then both are inside out, beside a larger cube."""
    xyz = np.concatenate([CORNERS, np.add(CORNERS, (1, 0, 0)), CORNERS * 2 + (0, 3, 0)])
    boxes, grid = np.array([*CUBE[:10], *CUBE + 8]), Grid(*off_the_borders(xyz[:16], 30))
    expected = np.logical_or(*by_the_peers(xyz, boxes, grid))
    for triangles in (boxes, [*boxes[:, ::-1], *CUBE + 16]):
        np.testing.assert_array_equal(solid(xyz, triangles, grid), expected)


@pytest.mark.parametrize("flap", [(5, 1, 8), (1, 5, 8)])
def test_a_large_flap_does_not_turn_the_box_that_it_hangs_on(flap):
    xyz, grid = np.vstack([CORNERS, (0.5, -100, 1)]), Grid(*off_the_borders(CORNERS, 9))
    expected = np.logical_or(*by_the_peers(xyz, [*CUBE[:10], flap], grid))
    np.testing.assert_array_equal(solid(xyz, [*CUBE[:10], flap], grid), expected)


def test_a_band_with_one_side_stays_as_it_is_stored():
    angles = np.arange(24) * np.pi / 12
    radii, heights = 1 + np.outer((-0.7, 0.7), np.cos(angles / 2)), np.outer((-0.7, 0.7), np.sin(angles / 2))
    xyz = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=-1).reshape(-1, 3)
    triangles = [own for a in range(24) for own in ((a, a + 1, a + 24), (a + 1, (a + 25) % 48, a + 24))]
    grid = Grid(*off_the_borders(xyz, 21))
    expected = np.logical_or(*by_the_peers(xyz, triangles, grid))
    np.testing.assert_array_equal(solid(xyz, triangles, grid), expected)


def test_a_whole_mesh_is_inside_out():
    """It is too open for any patch to be turned by itself."""
    triangles, grid = [*CUBE[:6], *CUBE[8:10]], Grid(*off_the_borders(CORNERS, 15))
    enclosed, wound = by_the_peers(CORNERS, triangles, grid)
    assert (wound & ~enclosed).any()
    np.testing.assert_array_equal(solid(CORNERS, np.fliplr(triangles), grid), enclosed | wound)


def test_a_closed_two_sided_mesh_gains_nothing_by_its_hidden_walls():
    """A flask of cubes, each with all its faces, whose room has a mouth of one cube."""
    is_wall = np.ones((7, 7, 7), bool)
    is_wall[1:-1, 1:-1, 1:-1] = is_wall[3, 3, -1] = False
    xyz = (np.argwhere(is_wall)[:, None] + CORNERS).reshape(-1, 3)
    triangles = (CUBE + np.arange(0, len(xyz), 8)[:, None, None]).reshape(-1, 3)
    grid = Grid(*off_the_borders(xyz, 28))
    enclosed, _ = by_the_peers(xyz, triangles, grid)
    assert not enclosed[15, 15, 15]
    np.testing.assert_array_equal(solid(xyz, [*two_sided(triangles), (0, 0, 1)], grid), enclosed)

    room = Grid(1, (3500, 3500, 3500, 3503, 3503, 3503))
    with pytest.raises(voxcli.DataError, match="no clear outside"):
        solid(xyz * 1000, two_sided(triangles), room)
    assert not solid(xyz * 1000, triangles, room).any()


def test_nothing_is_inside_beyond_the_bounding_box():
    """Below three bottomless boxes, one within another, their winding numbers add up to over a half."""
    xyz = np.concatenate([(CORNERS - (0.5, 0.5, 0)) * size for size in (1, 0.9, 0.8)])
    box, grid = np.delete(CUBE, (8, 9), 0), Grid(0.1, (-0.73, -0.73, -0.43, 0.77, 0.77, 1.17))
    enclosed, wound = by_the_peers(xyz, triangles := [*box, *box + 8, *box + 16], grid)
    assert wound[:4].any()
    wound[:4] = False
    np.testing.assert_array_equal(solid(xyz, triangles, grid), enclosed | wound)


@pytest.mark.parametrize(("size", "distance"), [(0.01, 100), (1, 10), (1, 30), (1, 100), (30, 1e4)])
def test_a_stray_triangle_far_away_makes_no_difference(size, distance):
    xyz, grid = np.concatenate([CORNERS, CORNERS * size + distance]), Grid(*off_the_borders(CORNERS, 9))
    expected = np.logical_or(*by_the_peers(CORNERS, CUBE[:10], grid))
    np.testing.assert_array_equal(solid(xyz, [*two_sided(CUBE[:10]), (8, 9, 10)], grid), expected)


@pytest.mark.parametrize("disorder", ["two-sided", "flipped at random"])
def test_each_small_object_of_a_scene_is_filled(disorder):
    places = np.random.default_rng(2).permutation(np.argwhere(np.ones((40, 40, 1))))[:60] * 2.01
    xyz = (places[:, None] + CORNERS).reshape(-1, 3)
    triangles = (CUBE[:10] + np.arange(0, len(xyz), 8)[:, None, None]).reshape(-1, 3)
    grid = Grid(0.25, (-0.13, -0.13, -0.13, 80.87, 80.87, 1.37))
    expected = np.logical_or(*by_the_peers(xyz, triangles, grid))
    np.testing.assert_array_equal(solid(xyz, DISORDERS[disorder](triangles), grid), expected)


@pytest.mark.parametrize(("triangle", "voxels"), [((0, 0, 0), 1), ((0, 0, 1), 5), ((0, 1, 2), 5)])
def test_a_mesh_with_no_area(triangle, voxels):
    xyz = [(0, 0, 0), (1, 0, 0), (0.5, 0, 0), (1e308, np.nan, np.inf)]
    assert solid(xyz, [triangle, triangle], Grid(resolution=5)).sum() == voxels


def test_a_real_mesh_with_holes_fills_when_it_is_two_sided(data):
    (xyz, triangles), grid = geometry(data / "ply/bunny.ply"), Grid(resolution=32)
    enclosed, wound = by_the_peers(xyz, triangles, grid)
    assert (wound & ~enclosed).sum() > enclosed.sum()
    np.testing.assert_array_equal(solid(xyz, two_sided(triangles), grid), enclosed | wound)


def test_a_two_sided_pocket_stays_empty():
    """A box with thick walls, whose inner walls are a patch of their own, and face its middle."""
    xyz = np.concatenate([CORNERS, CORNERS * (0.6, 0.6, 0.8) + 0.2])
    rim = [(a, b, b + 8, a + 8) for a, b in ((1, 5), (5, 7), (7, 3), (3, 1))]
    outer = np.concatenate([CUBE[:10], np.array(rim)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)])
    xyz = np.concatenate([xyz, np.add(xyz[8:], (0, 0, 1e-9))])
    triangles, grid = np.concatenate([outer, CUBE[:10, ::-1] + 16]), Grid(*off_the_borders(xyz, 19))
    enclosed, _ = by_the_peers(xyz, triangles, grid)
    assert not enclosed[11, 11, 11]
    np.testing.assert_array_equal(solid(xyz, two_sided(triangles), grid), enclosed)


@pytest.mark.parametrize(
    "triangles",
    [
        CUBE,
        CUBE[:10],
        [*CUBE[:5, ::-1], *CUBE[5:]],
        [*CUBE, *CUBE[:, ::-1]],
        [*CUBE, (0, 1, 7), (0, 7, 6)],
        [*CUBE, *CUBE[:, ::-1] + 8],
    ],
    ids=["closed", "no lid", "flipped", "two-sided", "inner wall", "cavity"],
)
def test_a_cube_is_full(triangles):
    xyz = np.concatenate([CORNERS, CORNERS / 2 + 0.25])
    assert solid(xyz, triangles, Grid(resolution=9)).all()
    assert solid(xyz, triangles, Grid(0.1, (0.3, -0.2, 0.3, 0.7, 0.6, 0.6)))[:, 2:].all()
    assert not solid(xyz, triangles, Grid(0.1, (0.3, -0.2, 0.3, 0.7, 0.6, 0.6)))[:, :2].any()


@pytest.mark.parametrize("triangles", [CUBE, CUBE[:, ::-1], two_sided(CUBE)])
def test_a_small_range_within_a_vast_mesh(triangles):
    """Of two cubes, the second is larger and in order."""
    xyz = np.concatenate([CORNERS * 2e4 - 1e4, CORNERS * 3e4 + 2e4])
    for low, expected in ((0, True), (15_000, False), (-1e6, False)):
        assert (solid(xyz, [*triangles, *CUBE + 8], Grid(1, (low, 0, 0, low + 3, 3, 3))) == expected).all()


def test_a_two_sided_sheet_that_is_seen_from_both_sides_stays_hollow_and_says_so():
    trough, grid = mesh(CORNERS, two_sided(CUBE[[0, 1, 2, 3, 8, 9]])), Grid(resolution=9)
    assert len(voxcli.voxelize(trough, grid, mesh="solid")) == 9 * (9 + 9 + 7)
    assert "has no cell inside it" in voxcli.voxelize(trough, grid, mesh="solid").warnings[0]
    for triangles in (CUBE[:10], CUBE[:2]):
        assert not voxcli.voxelize(mesh(CORNERS, triangles), grid, mesh="solid").warnings


def test_a_sheet_has_no_inside():
    for triangles in (CUBE[:2], CUBE[:2, ::-1]):
        surface = voxcli.voxelize(mesh(ASLANT, triangles), Grid(resolution=30), features=())
        np.testing.assert_array_equal(solid(ASLANT, triangles, Grid(resolution=30)), surface.to_mask())


def test_turning_faces_is_refused_where_memory_is_short(monkeypatch):
    monkeypatch.setattr("voxcli.support.machine.available_memory", lambda: 2**27)
    with pytest.raises(voxcli.DataError, match="turning its faces outward would take"):
        solid(CORNERS, np.tile(CUBE[:10], (100_000, 1)), Grid(resolution=2))


@pytest.mark.parametrize(("options", "label"), [({}, -1), ({"ignore_label": 255}, 255)])
def test_filled_voxels_have_no_points(options, label):
    given = mesh(
        CORNERS, CUBE, red=np.full(8, 9, "u1"), green=np.zeros(8), blue=np.zeros(8), label=np.zeros(8, "u1")
    )
    options = {**options, "labels": "label", "reduce": "max", "dense": True}
    surface, filled = (
        voxcli.voxelize(given, Grid(resolution=5), mesh=kind, **options) for kind in ("surface", "solid")
    )
    assert filled.coords.tolist() == np.indices((5, 5, 5)).reshape(3, -1).T.tolist()
    inside = ((filled.coords > 0) & (filled.coords < 4)).all(axis=1)
    assert not (filled.counts[inside].any() or filled.features[inside].any())
    assert filled.labels.tolist() == np.where(inside, label, 0).tolist()
    for name in ("counts", "features"):
        assert_same_bits(getattr(filled, name)[~inside], getattr(surface, name))
    assert (filled.colours() == (9, 0, 0)).all()
    assert_same_bits(filled.dense, surface.dense)
