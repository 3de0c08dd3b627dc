"""Two inputs side by side."""

from pathlib import Path

import numpy as np
import pytest
from view.markers import (
    CELLS,
    COLOURS,
    FROM_THE_CORNER,
    assert_seen_from,
    middle_of,
    pixels,
    shades_of,
    write_ply,
)
from view.pages import described, listed, settle, stage

import voxcli


@pytest.fixture
def pair(markers, tmp_path):
    """The second has only the yellow marker, which alone would fill a view."""
    (tmp_path / "other").mkdir()
    colour = dict(zip(("red", "green", "blue"), np.uint8([COLOURS["yellow"]]).T, strict=True))
    return markers, write_ply("other/markers.ply", np.add(CELLS["yellow"], 0.5), **colour), "--voxel-size=1"


def assert_share_a_camera(left, right):
    one, other = (shades_of(image, COLOURS["yellow"]) for image in (left, right))
    np.testing.assert_allclose(middle_of(one), middle_of(other), atol=1.5)
    assert one.sum() == pytest.approx(other.sum(), rel=0.05)
    assert shades_of(left, COLOURS["green"]).sum() > 100 > shades_of(right, COLOURS["green"]).sum()


def test_the_picture(draw, pair, written, tmp_path):
    picture = draw(*pair)
    for top, bottom in ((628, 1068), (92, 612)):
        left, right = (pixels(picture, (start, top, start + 764, bottom)) for start in (24, 812))
        assert_share_a_camera(left, right)
    assert_seen_from(left, *FROM_THE_CORNER)
    assert [text for text, _, y in written if y == 32] == [
        f"{tmp_path.name}/markers.ply",
        "other/markers.ply",
    ]


@pytest.mark.parametrize("size", [(1200, 640), (400, 900)])
def test_the_page_turns_both_and_reads_each(view, pair, size):
    page = view(*pair, size=size)
    page.uncheck("#show-box")
    before, room = stage(page), page.locator("#stage-2").bounding_box()
    corner = np.array([room["x"], room["y"]], float)
    for button in ("left", "right"):
        page.mouse.move(*corner + 70)
        page.mouse.down(button=button)
        page.mouse.move(*corner + 80)
        page.mouse.up(button=button)
    assert (stage(page) != before).any()
    assert_share_a_camera(stage(page), right := stage(page, "#stage-2"))
    page.mouse.move(*corner + middle_of(shades_of(right, COLOURS["yellow"])))
    settle(page)
    assert (listed(page, "#hover-2")["points"], page.is_visible("#hover")) == ("1", False)


def test_a_class_has_one_colour_and_the_legend_lists_those_of_both(draw):
    for name, classes in {"a": (1, 5), "b": (5, 9)}.items():
        np.save(name, np.pad(np.reshape(classes, (1, 1, 2)), ((0, 19), (0, 19), (0, 18))))
    page = described(draw("a.npy", "b.npy", to="view.html"))
    assert page["colourings"][page["colouring"]]["names"] == ["1", "5", "9"]


@pytest.mark.parametrize("other", ["result", "occ3d"])
def test_a_grid_with_no_place_lies_on_the_other_inputs(cli, other):
    truth = voxcli.voxelize(np.array([(101.1, 7.1, 3.1), (109.1, 9.1, 4.1)]), voxcli.Grid(0.5))
    mask, corner = truth.to_mask(), [101, 7, 3]
    if other == "occ3d":
        truth, corner = np.pad([[[4]]], ((0, 199), (0, 199), (0, 15)), constant_values=17), [-40, -40, -1]
        mask = truth != 17
    voxcli.draw([mask, truth], "a.html")
    page = described(Path("a.html"))
    assert page["frames"][0]["cells"] == page["frames"][1]["cells"]
    assert np.add(page["box"][0], page["origin"]) == pytest.approx(corner)
    with pytest.raises(voxcli.UsageError, match="its place is not known; give range="):
        voxcli.draw([np.ones((9, 9, 9), bool), truth], "b.html")


def test_a_cloud_takes_the_voxel_size_of_a_result(cli, markers):
    cli("voxelize", markers, "--voxel-size", 0.7, "-o", "a.npz")
    assert cli("view", markers, "a.npz", "--terminal").out.count("4 voxels of 0.7 x 0.7 x 0.7") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.npz a.npz a.npz -o a.png", "and not 3"),
        ("a.npz a.npz -o a.ply", "shows one input"),
        ("a.npz . -o a.png", "is a folder of results"),
        ("a.npz a.npz --hard -o a.png", "leave out --hard"),
    ],
)
def test_what_cannot_stand_side_by_side(cli, markers, arguments, message):
    cli("voxelize", markers, "--voxel-size", 1, "-o", "a.npz")
    ran = cli("view", *arguments.split())
    assert ran.status == 2 and message in ran.err
