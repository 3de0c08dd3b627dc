"""Occupancy grids in the page, the picture and the terminal."""

import numpy as np
import pytest
from view.markers import BIRDS_EYE, middle_of, pixels
from view.pages import listed, readout, stage

import voxcli
from voxcli.view.space import PATH_COLOUR, STATES, pooled

FREE, UNKNOWN = STATES["free"].colour, STATES["unknown"].colour
LOWEST, HIGHEST = (70, 50, 126), (253, 231, 37)


@pytest.fixture
def grid(tmp_path):
    """Of 8 x 4 x 2. One beam runs along the lower layer's row 0 to cell 6, and one up to the layer above."""
    made = voxcli.occupancy(
        np.array([(6.5, 0.5, 0.5), (0.5, 0.5, 1.5)]),
        voxcli.Grid(1, (0, 0, 0, 8, 4, 2)),
        sensor=(0.5, 0.5, 0.5),
    )
    voxcli.save(made, tmp_path / "grid.npz")
    return "grid.npz"


def extent(image, colour):
    rows, columns = np.nonzero((image == colour).all(axis=2))
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def assert_is_the_lower_layer(image):
    left, top, right, bottom = extent(image, UNKNOWN)
    cell = (right - left) / 8
    assert bottom - top == pytest.approx(4 * cell, abs=3)
    corner = np.array([left, bottom] * 2)
    np.testing.assert_allclose((extent(image, FREE) - corner) / cell, (0, -1, 6, 0), atol=0.06)
    np.testing.assert_allclose((extent(image, LOWEST) - corner) / cell, (6, -1, 7, 0), atol=0.06)
    sensor = middle_of((image == PATH_COLOUR).all(axis=2))
    np.testing.assert_allclose((sensor - corner[:2]) / cell, (0.5, -0.5), atol=0.06)


def shown(image):
    colours = {"occupied": LOWEST, "free": FREE, "unknown": UNKNOWN, "path": PATH_COLOUR}
    return {name for name, colour in colours.items() if (image == colour).all(axis=2).sum() > 10}


def test_the_picture_shows_a_slice(draw, grid):
    assert_is_the_lower_layer(pixels(draw(grid), BIRDS_EYE))
    upper = pixels(draw(grid, "--slice", 1), BIRDS_EYE)
    assert shown(upper) == {"unknown", "path"}
    assert (upper == HIGHEST).all(axis=2).any()


@pytest.mark.parametrize("part", ["occupied", "free", "unknown", "path"])
def test_each_part_can_be_hidden(cli, draw, grid, part):
    letters = {"occupied": ".", "free": "_", "unknown": "?", "path": "S"}
    assert shown(pixels(draw(grid, "--hide", part), BIRDS_EYE)) == letters.keys() - {part}
    lines = cli("view", grid, "--hide", part, "--terminal").out.splitlines()
    picture = "".join(line[4:] for line in lines[2:] if not line[:1].isalpha() and not line.endswith("x"))
    assert {name for name, letter in letters.items() if letter in picture} == letters.keys() - {part}


def test_the_terminal_shows_a_slice(cli, grid):
    heading, *lines = cli("view", grid, "--terminal").out.splitlines()
    assert heading == "grid.npz: 2 occupied, 6 free, 56 unknown voxels of 1 x 1 x 1"
    assert lines[-2].split() == ["slice", "at", "z", "=", "0", "to", "1:", "_", "free", "?", "unknown"]
    row = lines[-6][lines[1].index("?") :]
    shares = [(row.count(letter) + row.count("S") * (letter == "_")) / len(row) for letter in "_.?"]
    assert shares == pytest.approx([6 / 8, 1 / 8, 1 / 8], abs=0.04)
    assert row.rindex("_") < row.index(".") < row.index("?")


def test_the_page_has_a_slice_and_a_switch_for_each_part(view, grid):
    page = view(grid)
    assert [listed(page, "#facts")[name] for name in ("occupied", "free", "unknown")] == ["2", "6", "56"]
    page.click("#top")
    page.check("#layer-alone")
    page.uncheck("#show-box")
    image = stage(page)
    assert_is_the_lower_layer(image)
    page.mouse.move(*middle_of((image == FREE).all(axis=2)) + np.array([290 + 20, 0]))
    assert readout(page) == {
        "coords (z, y, x)": "0, 0, 3",
        "centre (x, y, z)": "3.5, 0.5, 0.5",
        "state": "free",
    }
    page.press("#layer", "ArrowRight")
    assert (readout(page)["state"], page.text_content("#layer-height")) == ("unknown", "1 to 2")
    page.press("#layer", "ArrowLeft")
    left = {"occupied", "free", "unknown", "path"}
    for part, switch in {"free": "free", "path": "path", "unknown": "unknown", "occupied": "cubes"}.items():
        page.uncheck(f"#show-{switch}")
        left.remove(part)
        assert shown(stage(page)) == left


def test_a_folder_of_grids_plays_and_makes_a_sheet(view, draw, grid, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / grid).rename(tmp_path / "out/a.npz")
    nothing = voxcli.occupancy(np.empty((0, 3)), voxcli.Grid(1, (0, 0, 0, 8, 4, 2)))
    voxcli.save(nothing, tmp_path / "out/b.npz")
    assert shown(pixels(draw("out"))) >= {"free", "unknown"}
    page = view("out")
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("#notes :text('no voxel is occupied')")
    assert listed(page, "#facts")["unknown"] == "64"


def test_a_large_grid_is_pooled_so_that_no_wall_is_lost():
    state = np.random.default_rng(0).choice(np.uint8([0, 1, 2]), (2, 5, 7), p=[0.7, 0.2, 0.1])
    blocks, step = pooled(state, 30)
    assert step.tolist() == [2, 2, 1]
    for z, y, x in np.ndindex(2, 3, 4):
        assert blocks[z, y, x] == state[z, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grid.npz --slice 2", "from 0 to under 2"),
        ("grid.npz --slice nan", "from 0 to under 2"),
        ("grid.npz --voxel-size 1", "leave out --voxel-size"),
        ("grid.npz --join", "leave --join out"),
        ("markers.ply --hide free", "is not an occupancy grid"),
    ],
)
def test_flags_that_cannot_apply_are_refused(cli, grid, markers, arguments, message):
    ran = cli("view", *arguments.split(), "--terminal")
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


@pytest.mark.parametrize("name", ["own.npz", "occ3d.npz", "alone.bin", "voxels/empty.bin"])
def test_a_grid_is_never_taken_for_points(cli, tmp_path, grid, name):
    (tmp_path / grid).rename("own.npz")
    np.savez("occ3d.npz", semantics=np.full((4, 4, 4), 17, np.uint8), mask_lidar=np.ones((4, 4, 4), np.uint8))
    bits = np.zeros((256, 256, 32), bool)
    (tmp_path / "voxels").mkdir()
    np.packbits(bits).tofile("voxels/empty.bin")
    bits[10:90, 100:150, 1] = bits[90, 100:150, :20] = True
    np.packbits(bits).tofile("alone.bin")
    for command in ("voxelize", "downsample", "occupancy"):
        ran = cli(command, name, "--voxel-size", 1)
        assert ran.status == 1
        assert f"{name}: holds a" in ran.err
        assert "occupancy grid, not points; open it with voxcli view" in ran.err
    occupied = {"own.npz": 2, "alone.bin": 80 * 50 + 50 * 20}.get(name, 0)
    assert f": {occupied:,} occupied" in cli("view", name, "--terminal").out


@pytest.mark.parametrize("filled", [16_384, 100, 0])
def test_a_scan_of_a_grids_size_is_still_a_scan(cli, filled):
    points = np.zeros((16_384, 4), np.float32)
    points[:filled] = np.random.default_rng(0).uniform(-40, 40, (filled, 4))
    points.tofile("scan.bin")
    assert cli("voxelize", "scan.bin", "--voxel-size", 1, "--json").json["points"] == 16_384


def test_the_official_grid_is_known_even_away_from_its_folder(cli, data, tmp_path):
    contents = (data / "semantickitti/sequences/00/voxels/000000.bin").read_bytes()
    (tmp_path / "copy.bin").write_bytes(contents)
    assert "occupancy grid" in cli("voxelize", "copy.bin", "--voxel-size", 1).err
    occupied = sum(byte.bit_count() for byte in contents)
    assert f": {occupied:,} occupied" in cli("view", "copy.bin", "--terminal").out
