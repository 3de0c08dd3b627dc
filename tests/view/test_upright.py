"""`--up y`."""

import numpy as np
import pytest
from view import markers
from view.markers import CELLS, COLOURS, FROM_THE_CORNER, TOP, assert_seen_from, cubes_in, pixels, write_ply
from view.pages import hover_over, stage

import voxcli

# The markers as a file with y up holds them, 20 units along z.
LYING = np.array([(x + 0.5, z + 0.5, 19.5 - y) for x, y, z in CELLS.values()])


@pytest.fixture
def lying(tmp_path):
    red, green, blue = np.uint8(list(COLOURS.values())).T
    return (
        write_ply(tmp_path / "lying.ply", LYING, red=red, green=green, blue=blue),
        "--voxel-size=1",
        "--up=y",
    )


def test_the_picture_stands_it_up_and_keeps_its_numbers(draw, lying, written):
    picture = draw(*lying)
    assert_seen_from(pixels(picture, markers.OBLIQUE), *FROM_THE_CORNER)
    assert_seen_from(image := pixels(picture, markers.BIRDS_EYE), *TOP)
    beside = {text: y - 92 for text, x, y in written if x < 80}
    row = markers.middle_of(markers.shades_of(image, COLOURS["yellow"]))[1]
    assert "z" in beside and row == pytest.approx((beside["17"] + beside["18"]) / 2, abs=2)


def test_the_page_reads_the_stored_coordinates(view, lying):
    page = view(*lying)
    page.uncheck("#show-box")
    assert_seen_from(stage(page), *FROM_THE_CORNER)
    read = hover_over(page, COLOURS["yellow"])
    assert (read["coords (z, y, x)"], read["centre (x, y, z)"]) == ("3, 3, 4", "4.5, 3.5, 17.5")


def test_the_mesh_stays_where_the_cloud_is(draw, lying):
    assert cubes_in(draw(*lying, to="cubes.ply")) == dict(
        zip(map(tuple, LYING), COLOURS.values(), strict=True)
    )


def test_an_occupancy_grid_is_sliced_at_a_y(cli):
    grid = voxcli.occupancy(
        np.array([(0.5, 2.5, 3.5)]), voxcli.Grid(1, (0, 0, 0, 1, 3, 4)), sensor=(0.5, 2.5, 1.5)
    )
    voxcli.save(grid, "a.npz")
    lines = cli("view", "a.npz", "--up=y", "--slice=2.5", "--hide=path", "--terminal").out.splitlines()
    assert lines[-1].startswith("slice at y = 2 to 3")
    assert list(dict.fromkeys(line[-2] for line in lines[3:-3])) == ["?", "_", "*"]  # z runs down
