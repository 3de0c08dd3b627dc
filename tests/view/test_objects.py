"""Bounding boxes in the page and the picture, and frames that are unlike the others."""

from pathlib import Path

import numpy as np
import pytest
from view.markers import pixels
from view.pages import stage

import voxcli
from voxcli.view.colours import Colouring

ARGUMENTS = "--voxel-size=1", "--range=0,0,0,10,10,2", "--boxes=labels"


@pytest.fixture
def scans(cli):
    for folder in ("scans", "labels"):
        Path(folder).mkdir()
    for number, name in enumerate(["<b>Car</b>", "Van"]):
        np.save(f"scans/{number}.npy", np.float32([(2, 2, 1), (8, 8, 1), (12, 3, 1)]))
        Path(f"labels/{number}.txt").write_text(
            f"2 2 1 3 1 1 0.5 {name} 0.75\n" + "12 3 1 2 2 1 0 Bus\n" * (1 - number)
        )


def reds(image):
    return int(((image[..., 0] > 150) & (image[..., 1] < 60)).sum())


def test_the_picture(scans, draw, written):
    assert reds(pixels(draw("scans/0.npy", *ARGUMENTS))[:700]) > 100
    assert {"<b>Car</b> 0.75", "Bus: no voxel, out of range", "boxes with no voxel: 1"} <= {
        one[0] for one in written
    }
    assert reds(pixels(draw("scans/1.npy", *ARGUMENTS))[:700]) == 0


def test_the_page_plays_them(scans, view):
    page = view("scans", *ARGUMENTS)
    page.click("#top")
    assert reds(stage(page)) > 50
    assert set(page.locator("#labels .object").all_text_contents()) == {
        "<b>Car</b> 0.75",
        "Bus: no voxel, out of range",
    }
    page.click("#show-lost-objects")
    assert reds(stage(page)) == 0
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("#labels .object:text-is('Van 0.75')")
    page.keyboard.press("Space")  # which the box that was clicked must not take
    page.wait_for_selector("#play:text-is('Pause')")


def test_boxes_move_with_their_points(scans, draw, written):
    draw("scans/0.npy", *ARGUMENTS, "--transform=1,0,0,-5,0,1,0,0,0,0,1,0")
    assert {"<b>Car</b> 0.75: no voxel, out of range", "Bus"} <= {one[0] for one in written}


def test_unlike_frames_are_odd(cli, view):
    Path("scans").mkdir()
    points = np.random.default_rng(0).uniform(0, 9, (30, 3))
    for number in range(9):
        np.save(f"scans/{number}.npy", points)
    Path("scans/8.npy").write_text("cut")
    assert cli("batch", "scans", "-o", "out", "--voxel-size=1", "--jobs=1").status == 1
    for number in range(8):
        labels = None if number == 6 else np.arange(30) % 2
        result = voxcli.voxelize(
            points + 5000 * (number == 2), voxcli.Grid(1.1 if number == 4 else 1), labels=labels
        )
        voxcli.save(result, f"out/{number}.npz", overwrite=True)
    page = view("out")
    assert page.locator("#colouring option:checked").text_content() == "label"
    for cause in ("far away", "another voxel size", "no labels", "unreadable", "far away"):
        page.click("#next-odd")
        page.wait_for_selector(f"#frame-odd:text-is('{cause}')")


def test_a_legend_has_a_plain_zero():
    marks = Colouring("z", "z", "linear", np.zeros(1), (-0.3, 0.1 + 0.2)).marks()
    assert [mark.text for mark in marks] == ["-0.3", "0", "0.3"]
