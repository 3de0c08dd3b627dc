import math

import numpy as np
import pytest

import voxcli
from voxcli.cloud import as_cloud
from voxcli.steps.base import Chunk
from voxcli.view.scene import Look, make_scene


def scene_of(points, grid, colour=None, most=10**6, most_points=10**6, **options):
    cloud = as_cloud(points)
    return make_scene(
        "cloud",
        voxcli.voxelize(cloud, grid, **options),
        [Chunk(cloud)],
        Look(colour, cubes=most, points=most_points),
    )


def fates_by_loop(points, max_points, max_voxels, threshold):
    """For a grid of size 1 over 0..4."""
    fates, held = {}, {}
    for *xyz, intensity in points.tolist():
        if not all(map(math.isfinite, xyz)):
            continue
        cell = tuple(map(math.floor, xyz))
        if intensity <= threshold:
            fate = "where"
        elif not all(0 <= index < 4 for index in cell):
            fate = "out_of_range"
        elif cell not in held and len(held) == max_voxels:
            fate = "max_voxels"
        elif held.get(cell, 0) == max_points:
            fate = "max_points"
        else:
            fate, held[cell] = "kept", held.get(cell, 0) + 1
        fates.setdefault(fate, set()).add(tuple(xyz))
    return fates


@pytest.mark.parametrize("shuffle", [None, 3])
@pytest.mark.parametrize("point_map", [False, True])
@pytest.mark.parametrize(("max_points", "max_voxels"), [(None, None), (2, None), (None, 20), (2, 20)])
def test_each_point_has_the_fate_that_a_plain_loop_gives_it(max_points, max_voxels, point_map, shuffle):
    points = np.random.default_rng(0).uniform(-0.5, 4.5, (900, 4)).astype(np.float32)
    points[::50, 1] = np.nan
    where = None if shuffle else "intensity>0.25"
    options = {"max_points": max_points, "max_voxels": max_voxels, "point_map": point_map, "shuffle": shuffle}
    scene = scene_of(points, voxcli.Grid(1, (0, 0, 0, 4, 4, 4)), where=where, **options)
    in_turn = points[np.random.RandomState(shuffle).permutation(900)] if shuffle else points
    expected = fates_by_loop(in_turn, max_points, max_voxels, 0.25 if where else -1)
    assert {name: set(map(tuple, xyz.tolist())) for name, xyz in scene.points.items()} == expected


def test_scaled_points_lie_where_their_voxels_are():
    scene = scene_of([[1500.0, 0.5, 0.5]], voxcli.Grid(1), scale={"x": 0.001})
    assert scene.points["kept"].tolist() == scene.centres.tolist() == [[1.5, 0.5, 0.5]]


def test_a_large_cloud_lends_some_of_its_points_and_says_so():
    points = np.array([(number / 10, 0, 0) for number in range(10)])
    scene = scene_of(points, voxcli.Grid(1), most_points=4, max_points=5)
    assert {name: xyz[:, 0].tolist() for name, xyz in scene.points.items()} == {
        "kept": [0, 0.3],
        "max_points": [0.6, 0.9],
    }
    assert list(map(str, scene.notes)) == ["one source point in 3 is drawn"]


def test_coarsening_keeps_the_fullest_voxel_of_each_block():
    points = np.random.default_rng(1).uniform(0, 16, (9000, 3)) * (1, 1, 0.05)
    scene = scene_of(points, voxcli.Grid(1), most=20)
    voxels, fullest = {}, {}
    for x, y, _ in points.astype(np.float32).astype(int).tolist():
        voxels[x, y] = voxels.get((x, y), 0) + 1
    for (x, y), count in voxels.items():
        centre = (x // 4 * 4 + 2, y // 4 * 4 + 2, 0.5)
        fullest[centre] = max(fullest.get(centre, 0), count)
    assert dict(zip(map(tuple, scene.centres.tolist()), scene.shown.counts.tolist(), strict=True)) == fullest
    assert scene.tiling.size.tolist() == [4, 4, 1]
    assert "256 voxels are drawn as 16 cubes" in scene.notes[0].cause


@pytest.mark.parametrize(("extra", "cubes"), [(0, 1_000_000), (1, 125_001)])
def test_a_million_voxels_are_drawn_in_full_and_no_more(extra, cubes):
    points = np.indices((101, 100, 100), np.float32).reshape(3, -1).T[: 1_000_000 + extra]
    scene = make_scene("block", voxcli.voxelize(points, voxcli.Grid(1)))
    assert len(scene.centres) == cubes
    assert any(note.code == "coarsened" for note in scene.notes) == bool(extra)


def test_a_stray_point_does_not_move_the_frame():
    points = np.random.default_rng(2).uniform(0, 10, (500, 3))
    scene = scene_of(np.vstack([points, (9000, -7000, 4000)]), voxcli.Grid(1))
    assert scene.frame.tolist() == [[0, 0, 0], [10, 10, 10]]
    assert "1 stray voxel " in scene.notes[0].cause


def test_a_range_that_catches_one_voxel_is_framed_unless_it_is_vast():
    for width, framed in ((1000, 1000), (10**6, 1)):
        scene = scene_of([(0.5, 0.5, 0.5)], voxcli.Grid(1, (0, 0, 0, width, width, width)))
        assert scene.frame.tolist() == [[0] * 3, [framed] * 3]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod", "first", "last"])
@pytest.mark.parametrize("orange", [(255, 128, 0), (65535, 32896, 0), (1, 0.502, 0)])
def test_true_colour_survives_every_reduction_and_depth(orange, reduce):
    columns = dict(
        zip(("x", "y", "z", "red", "green", "blue"), np.array([(0, 0, 0, *orange)] * 3).T, strict=True)
    )
    scene = scene_of(voxcli.Cloud(columns), voxcli.Grid(1), reduce=reduce)
    assert scene.colouring.paint().tolist() == [[255, 128, 0]]


def test_a_feature_runs_along_viridis_and_nan_is_grey():
    points = [(0, 0, 0, 1), (1, 0, 0, 3), (2, 0, 0, np.nan), (3, 0, 0, np.inf)]
    colouring = scene_of(points, voxcli.Grid(1), "Intensity").colouring
    assert colouring.paint().tolist() == [[70, 50, 126], [253, 231, 37], [128] * 3, [128] * 3]
    assert colouring.marks() == [(0, "1"), (0.5, "2"), (1, "3")]


def test_a_legend_tells_large_close_values_apart():
    points = [(0, 0, 0, 300000001.0), (1, 0, 0, 300000003.0)]
    marks = scene_of(points, voxcli.Grid(1), "intensity", dtype="float64").colouring.marks()
    assert [mark.text for mark in marks] == ["300000001", "300000002", "300000003"]


def test_the_default_colouring_is_one_that_tells_something():
    points = np.array([(0, 0, 0), (1, 0, 5.0)])
    assert scene_of(points, voxcli.Grid(1)).colouring.name == "height"
    assert scene_of(points, voxcli.Grid((1, 1, 8))).colouring.name == "count"
    assert scene_of(points, voxcli.Grid(1), labels=[4, 9]).colouring.name == "label"


def test_a_field_named_like_a_colouring_stays_reachable():
    cloud = voxcli.Cloud({name: np.array([0.0, 7]) for name in ("x", "y", "z", "height")})
    assert scene_of(cloud, voxcli.Grid(1), "field:height").colouring.values.tolist() == [0, 7]
    assert scene_of(cloud, voxcli.Grid(1), "height").colouring.values.tolist() == [0.5, 7.5]
