import numpy as np
import pytest
from view.markers import (
    COLOURS,
    FROM_THE_CORNER,
    TOP,
    UTM,
    assert_seen_from,
    middle_of,
    shades_of,
    write_markers,
)
from view.pages import PANEL, hover_over, listed, stage

import voxcli
from voxcli.view import page as page_module
from voxcli.view.overlay import FATES


@pytest.mark.parametrize(("shift", "size", "order"), [((0, 0, 0), 1, "zyx"), (UTM, 0.02, "xyz")])
def test_no_view_is_mirrored(cli, view, tmp_path, shift, size, order):
    cloud = write_markers(tmp_path / "markers.ply", shift, size)
    cli(
        "voxelize",
        cloud,
        "--voxel-size",
        size,
        "--order",
        order,
        "--features",
        "red,green,blue",
        "-o",
        "r.npz",
    )
    page = view("r.npz")
    page.uncheck("#show-box")
    assert_seen_from(stage(page), *FROM_THE_CORNER)
    for button, axes in {"top": TOP, "front": ((1, 0, 0), (0, 0, 1)), "side": ((0, 1, 0), (0, 0, 1))}.items():
        page.click(f"#{button}")
        assert_seen_from(stage(page), *axes)


def test_hover_gives_a_known_voxels_values(view, tmp_path):
    cloud = write_markers(tmp_path / "markers.ply", UTM, 0.02)
    options = (
        "--voxel-size",
        0.02,
        "--features",
        "kind,red,green,blue",
        "--labels",
        "kind",
        "--color",
        "rgb",
    )
    page = view(cloud, *options)
    assert hover_over(page, COLOURS["yellow"]) == {
        "coords (z, y, x)": "3, 2, 4",
        "centre (x, y, z)": "500000.09, 4877000.05, 100.07",
        "points": "4",
        "label": "40",
        "kind (sum)": "160",
        "red (sum)": "1020",
        "green (sum)": "1020",
        "blue (sum)": "0",
    }
    page.mouse.move(PANEL + 5, 300)
    page.wait_for_selector("#hover", state="hidden")


def test_every_control_changes_the_pixels(view, markers):
    grid = (
        "--voxel-size",
        1,
        "--range",
        "0,0,0,6,6,6",
        "--max-points",
        2,
        "--features",
        "kind,red,green,blue",
    )
    page = view(markers, *grid, "--labels", "kind")

    def drag(button):
        page.mouse.move(600, 300)
        page.mouse.down(button=button)
        page.mouse.move(630, 320)
        page.mouse.up(button=button)

    titles = ("height", "points per voxel", "true colour", "kind (sum)", "label")
    actions = [
        *((page.select_option, "#colouring", title) for title in titles),
        *((page.click, f"#{button}") for button in ("side", "front", "oblique", "top")),
        *((page.click, f"#show-{layer}") for layer in ("kept", "out_of_range", "box", "cubes", "cubes")),
        (page.click, "#show-kept"),
        (page.click, "#show-max_points"),
        (drag, "left"),
        (drag, "right"),
        (page.mouse.wheel, 0, 200),
    ]
    before = stage(page)
    for action, *arguments in actions:
        action(*arguments)
        after = stage(page)
        assert (after != before).any(), arguments
        before = after


def test_the_slice_hides_what_lies_above_or_below(view, markers):
    page = view(markers, "--voxel-size", 1)

    def visible():
        image = stage(page)
        return {name for name, colour in COLOURS.items() if shades_of(image, colour).any()}

    page.press("#ceiling", "ArrowLeft")
    assert visible() == {"red", "green", "blue"}
    page.press("#floor", "ArrowRight")
    assert visible() == {"green"}
    assert page.text_content("#slice") == "1 to 3"


def test_a_dropped_point_is_drawn_at_its_place_in_its_colour(view, markers):
    page = view(markers, "--voxel-size", 1, "--range", "0,0,0,6,6,6")
    page.click("#top")
    image = stage(page)
    red, yellow = (middle_of(shades_of(image, COLOURS[name])) for name in ("red", "yellow"))
    dropped = middle_of((image == FATES["out_of_range"].colour).all(axis=2))
    np.testing.assert_allclose(dropped - red, (2 * (yellow - red)[0], 0), atol=3)


def test_the_page_and_the_mesh_agree_on_colours(view, draw, markers):
    options = (markers, "--voxel-size", 1, "--color", "count")
    page = view(*options)
    page.click("#top")
    mesh = voxcli.read(draw(*options, to="cubes.ply"))
    image = stage(page)
    colours = set(zip(*(mesh[channel].tolist() for channel in ("red", "green", "blue")), strict=True))
    assert [(image == colour).all(axis=2).sum() > 1000 for colour in colours] == [True] * 4
    assert page.locator("#legend span").all_text_contents() == ["1", "2", "4"]


def test_names_stay_text(view, tmp_path):
    field, file = "</script><b>$data\u2028", "<!--<script><i>&amp;$three.npz"
    cloud = voxcli.Cloud({name: np.array([0.5]) for name in ("x", "y", "z", field)})
    voxcli.save(voxcli.voxelize(cloud, voxcli.Grid(1)), tmp_path / file)
    page = view(file)
    assert page.text_content("#title") == file
    assert page.locator("option").all_text_contents()[-1] == f"{field} (sum)"
    assert hover_over(page, (70, 50, 126))[f"{field} (sum)"] == "0.5"
    assert page.locator("b, i").count() == 0


def test_an_empty_result_draws_its_box_and_says_why(view, markers):
    page = view(markers, "--voxel-size", 1, "--range", "100,100,100,110,105,104")
    assert "no point is inside the range" in page.text_content("#notes")
    with_box = stage(page)
    page.uncheck("#show-box")
    assert (with_box != stage(page)).any(axis=2).sum() > 200


def test_features_that_do_not_fit_are_left_out_and_said_to_be(view, markers, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_VALUES", 8)
    page = view(markers, "--voxel-size", 1, "--color", "kind")
    assert page.locator("option").all_text_contents()[3:] == ["x (sum)", "y (sum)", "kind (sum)"]
    assert "4 features did not fit" in page.text_content("#notes")


def test_the_page_of_a_kitti_scan_is_small_and_complete(view, data, tmp_path):
    grid = ("--voxel-size", "0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1")
    facts = listed(view(data / "lidar/kitti_000000.bin", *grid), "#facts")
    assert [facts[name] for name in ("points", "kept", "voxels")] == ["115,384", "62,853", "41,281"]
    assert (tmp_path / "view.html").stat().st_size < 3_000_000


def test_the_page_carries_the_licence_of_three_js(draw, markers):
    assert "three.js authors\n\nPermission is hereby granted" in draw(markers, to="view.html").read_text(
        "utf-8"
    )
