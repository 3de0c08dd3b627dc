"""Dense grids, such as a model's prediction."""

from pathlib import Path

import numpy as np
import pytest
from view.markers import CELLS, cubes_in
from view.pages import described

import voxcli

CENTRES = {(x + 0.5, y + 0.5, z + 0.5) for x, y, z in CELLS.values()}


def grid(values, empty=0, dtype=None, shape=(32, 32, 32)):
    """`[Z, Y, X]`, with the values at the markers' cells."""
    made = np.full(shape, empty, dtype or np.asarray(values).dtype)
    for (x, y, z), value in zip(CELLS.values(), np.broadcast_to(values, 4), strict=True):
        made[z, y, x] = value
    return made


def with_others(made, *values):
    made[9, 9, : len(values)] = values
    return made


def saturated():
    made = grid(0.9, dtype="f2")
    made[9] = 1e-6
    return made


@pytest.mark.parametrize(
    ("array", "flags", "colouring"),
    [
        (grid(True), "", "height"),
        (grid(True)[None, None], "", "height"),
        (grid(True)[..., None], "", "height"),
        (np.asfortranarray(grid(True, shape=(4, 6, 9))), "", "height"),
        (grid(1.0), "", "height"),
        (grid(255, dtype="u1"), "", "height"),
        (grid(1, shape=(4, 6, 9)), "", "height"),
        (grid(True).T, "--order xyz", "height"),
        (grid([1, 2, 3, 3]).astype(">i4"), "", "label"),
        (with_others(grid([1, 2, 3, 3]), 255, -1), "", "label"),
        (grid([10, 40, 252, 255]), "", "label"),
        (grid([0, 1, 2, 3], 23), "--empty 23", "label"),
        (with_others(grid([0.6, 0.7, 0.8, 1], 0.1), 0.5, np.nan), "", "value"),
        (saturated(), "", "height"),
        (grid([0.2, -4, 7, 9]), "", "value"),
        (grid([0, -4, 7, 9], np.nan, "f4"), "", "value"),
        (grid([0.2, 4, 7, 9], -3), "--threshold 0", "value"),
        (grid([0, -4, 7, 9.5], -1), "--empty -1", "value"),
        (grid(True, shape=(16, 64, 64)).T, "--voxel-size 1 --range 0,0,0,64,64,16", "height"),
    ],
)
def test_the_cells_that_are_drawn(draw, array, flags, colouring):
    np.save("a.npy", array)
    assert cubes_in(draw("a.npy", *flags.split(), to="cubes.ply")).keys() == CENTRES
    page = described(draw("a.npy", *flags.split(), to="view.html"))
    assert page["colourings"][page["colouring"]]["name"] == colouring


@pytest.mark.parametrize(
    ("array", "flags", "message"),
    [
        (grid([0, 1, 2, 3], 23), "", "give --empty 23"),
        (grid([0, 1, 2, 3], -1), "", "give --empty -1"),
        (grid([0, 1, 2, 3], 255), "", "give --empty 255"),
        (grid([0, 1, 2, 3], 16, shape=(16, 200, 200)).T, "", "give --empty 16"),
        (grid([0.01, 0.2, 0.7, 0.9]), "", "--threshold 0.5 if those are probabilities"),
        (grid([0.2, 4, 7, 9], -3), "", "--threshold 0 for logits"),
        (grid(True, shape=(16, 64, 64)).T, "", "--order xyz or --order zyx"),
        (grid(2, shape=(4, 64, 64)).T, "", "or --columns 4 for a cloud"),
        (np.stack([grid(0.9), grid(0.1)])[None], "", "argmax"),
        (np.zeros((0, 32, 32)), "", "no cell"),
        (grid(True), "--voxel-size 1 --range 0,0,0,9,9,9", "32 x 32 x 32 cells"),
        (grid(True), "--max-points 3", "leave out --max-points"),
        (np.zeros((9, 3)), "--threshold 0.5", "leave out --threshold"),
    ],
)
def test_two_readings_and_flags_that_do_not_fit_are_refused(cli, array, flags, message):
    np.save("a.npy", array)
    ran = cli("view", "a.npy", *flags.split(), "-o", "a.png")
    assert ran.status and ran.err.startswith("error: a.npy: ") and message in ran.err
    assert not Path("a.png").exists()


@pytest.mark.parametrize("name", ["semantics", "arr_0"])
def test_an_occ3d_prediction_lies_on_its_grid_in_its_colours(draw, name):
    others = {"mask_camera": np.ones((200, 200, 16), bool)} if name == "semantics" else {}
    np.savez_compressed("a.npz", **{name: grid([0, 4, 11, 16], 17, "u1", (16, 200, 200)).T}, **others)
    assert cubes_in(draw("a.npz", to="cubes.ply")) == {
        (-39.8, -39.8, -0.8): (0x50, 0x50, 0x50),
        (-36.6, -39.8, -0.4): (255, 158, 0),  # nuScenes' car
        (-39.4, -37.8, -0.8): (0, 207, 191),
        (-38.2, -39.0, 0.4): (0, 175, 0),
    }


def test_a_scene_completion_grid_is_drawn_without_its_ignored_cells(draw):
    made = np.full((256, 256, 32), 255, np.uint8)
    made[:9], made[5, 128, 10] = 0, 9
    np.save("a.npy", made)
    assert cubes_in(draw("a.npy", to="cubes.ply")).keys() == {(1.1, 0.1, 0.1)}


@pytest.mark.parametrize("flags", ["--range 10,0,0,26,16,16", "--voxel-size 0.5 --origin 10,0,0"])
def test_flags_place_it(draw, flags):
    np.save("a.npy", grid(True))
    expected = {(10 + x / 2, y / 2, z / 2) for x, y, z in CENTRES}
    assert cubes_in(draw("a.npy", *flags.split(), to="cubes.ply")).keys() == expected


def test_voxclis_own_dense_arrays_are_drawn_where_their_voxels_are(cli):
    points = np.column_stack([list(CENTRES), [0.1, 0.2, 0.3, 0.9]])
    result = voxcli.voxelize(points, voxcli.Grid(1), features=["intensity"], dense=True)
    voxcli.draw(result.to_mask(), "mask.ply")
    with pytest.raises(voxcli.UsageError, match=r"threshold=0\.5 if those are probabilities, or empty=0"):
        voxcli.draw(result.dense, "dense.ply", order="zyx")
    voxcli.draw(result.dense, "dense.ply", order="zyx", empty=0)
    assert cubes_in("mask.ply").keys() == cubes_in("dense.ply").keys() == CENTRES


@pytest.mark.parametrize(("columns", "flags"), [(3, ()), (6, ()), (9, ("--columns", 9))])
def test_an_organised_cloud_is_still_a_cloud(cli, columns, flags):
    np.save("a.npy", np.random.default_rng(0).normal(size=(48, 64, columns)))
    assert cli("view", "a.npy", *flags, "--terminal").out.startswith("a.npy: 3,072 points")


def test_a_damaged_grid_and_several_in_one_file_are_refused(cli):
    np.save("a.npy", grid(True))
    Path("a.npy").write_bytes(Path("a.npy").read_bytes()[:900])
    np.savez("b.npz", pred=grid(True), gt=grid(True))
    assert "a.npy: is not a readable" in cli("view", "a.npy", "--terminal").err
    assert "b.npz: has several grids, pred, gt" in cli("view", "b.npz", "--terminal").err


def test_a_folder_of_predictions_plays_and_makes_a_sheet(draw, written):
    Path("out").mkdir()
    Path("out/0.npy").write_text("cut")
    np.save("out/1.npy", grid(0.9, 0.1))
    np.save("out/2.npy", grid([0.9, 0.9, 0.9, 0.3], 0.1))
    frames = described(draw("out", "--threshold=0.4", to="view.html"))["frames"]
    assert [frame["voxels"] for frame in frames] == [None, 4, 3]
    draw("out")
    assert "3 results, 1 odd" in [text for text, _, _ in written]
