"""Columns, whose cells span the grid's whole height."""

import numpy as np
import pytest
from view.markers import COLOURS, OBLIQUE, pixels, shades_of, write_ply
from view.pages import described, hover_over, stage

import voxcli

TOPS = {"red": 2, "green": 8, "blue": 4}
LIFT = np.radians(33)


@pytest.fixture
def poles(tmp_path):
    """Each has a point at 0 and one at its top. None hides another."""
    xyz = [(6 * place + 0.5, 0.5, z) for place, top in enumerate(TOPS.values()) for z in (0, top)]
    red, green, blue = np.uint8([COLOURS[name] for name in TOPS]).repeat(2, axis=0).T
    return write_ply(tmp_path / "poles.ply", xyz, red=red, green=green, blue=blue)


def assert_are_as_high_as_their_tops(image):
    across = np.cos(np.radians(38)) + np.sin(np.radians(38))
    for name, top in TOPS.items():
        mask = shades_of(image, COLOURS[name])
        expected = (top * np.cos(LIFT) + across * np.sin(LIFT)) / across
        assert mask.any(axis=1).sum() / mask.any(axis=0).sum() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ("--voxel-size 1,1,inf --stats z:min,z:max,z:std", 1),
        ("--voxel-size 1,1,inf --stats z:p50", 0.5),
        ("--voxel-size 1,1,inf --reduce sum", 0.5),
        ("--voxel-size 1,1,50 --stats z:max", 1),
        ("--voxel-size 1,0.05,inf --coordinates cylindrical --stats z:max", 1),
    ],
)
def test_the_mesh_and_the_colours_follow_the_statistic(draw, poles, options, share):
    arguments = poles, *options.split(), "--color", "height"
    cubes = voxcli.read(draw(*arguments, to="cubes.ply"))
    for place, top in enumerate(TOPS.values()):
        own = cubes["z"][np.abs(cubes["x"] - 6 * place) < 2]
        assert (own.min(), own.max()) == (0, top * share)
    page = described(draw(*arguments, to="view.html"))
    assert page["colourings"][page["colouring"]]["domain"] == [2 * share, 8 * share]


def test_the_picture(draw, poles):
    assert_are_as_high_as_their_tops(pixels(draw(poles, "--voxel-size=1,1,inf", "--reduce=max"), OBLIQUE))


def test_the_page(view, poles):
    page = view(poles, "--voxel-size=1,1,inf", "--reduce=max")
    page.uncheck("#show-box")
    assert_are_as_high_as_their_tops(image := stage(page))
    assert hover_over(page, COLOURS["blue"])["height"] == "4"
    rows, columns = np.nonzero(shades_of(image, COLOURS["red"]))
    page.mouse.move(290 + columns.mean(), rows.min() - 30.0)
    page.wait_for_selector("#hover", state="hidden")


def test_with_no_statistic_of_z_they_are_flat_and_seen_from_above(cli, draw, poles):
    arguments = poles, "--voxel-size=1,1,inf", "--stats=count"
    assert voxcli.read(draw(*arguments, to="cubes.ply"))["z"].max() < 0.1
    assert described(draw(*arguments, to="view.html"))["opening"] == "top"
    assert "give --color one of count" in cli("view", *arguments, "--color=height", "-o", "a.png").err
