"""Bounding boxes in the page and the picture, and frames that are unlike the others."""

from pathlib import Path

import numpy as np
import pytest
from view.markers import pixels
from view.pages import described, readout, stage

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


@pytest.mark.parametrize("make", [voxcli.voxelize, voxcli.occupancy])
def test_a_stored_result_shows_its_boxes(scans, cli, draw, make):
    Path("out").mkdir()
    for number in range(2):
        moved = np.array([(1, 0, 0, -5), (0, 1, 0, 0), (0, 0, 1, 0)])
        result = make(f"scans/{number}.npy", voxcli.Grid(1, (0, 0, 0, 10, 10, 2)), transform=moved)
        voxcli.save(result, f"out/{number}.npz")
    assert reds(pixels(draw("out/0.npz", "--boxes=labels/0.txt"))[:700]) > 100
    frames = described(draw("out", "--boxes=labels", to="view.html"))["frames"]
    assert [[box["caption"] for box in frame["objects"]] for frame in frames] == [
        ["<b>Car</b> 0.75: no voxel", "Bus"],
        ["Van 0.75: no voxel"],
    ]
    assert "boxes of both" in cli("view", "out", "--boxes=labels/0.txt", "-o", "a.html").err


def test_a_box_on_a_stored_result_has_the_voxels_that_it_overlaps(draw):
    cells = np.indices((12, 12, 1)).reshape(3, -1).T
    voxcli.save(voxcli.voxelize(cells + 0.5, voxcli.Grid(1)), "a.npz")
    Path("a.txt").write_text("6.1 5.8 0.5 7 1.3 0.5 0.6 Bus")
    within = np.linspace(-3.5, 3.5, 1000)[:, None] + 1j * np.linspace(-0.65, 0.65, 200)
    places = 6.1 + 5.8j + within * np.exp(0.6j)
    reached = np.unique(np.floor(places.real) + 1j * np.floor(places.imag))
    (box,) = described(draw("a.npz", "--boxes=a.txt", to="view.html"))["frames"][0]["objects"]
    assert box["facts"] == [["box", "Bus"], ["voxels in the box", str(len(reached))]]


@pytest.fixture
def crowd(cli):
    """Four boxes in one place, and an empty one far from them."""
    np.save("a.npy", np.float32([(2, 2, 1), (2.2, 2, 1), (8, 8, 1)]))
    near = "".join(f"2 2 1 {2 + number} 2 1 0 Car{number}\n" for number in range(4))
    Path("a.txt").write_text(f"{near}60 -30 1 4 4 2 0 construction_vehicle_with_a_trailer\n")
    captions = {*(f"Car{number}" for number in range(4)), "construction_vehicle_with_a_trailer: no points"}
    return ("a.npy", "--voxel-size=1", "--boxes=a.txt"), captions


def test_each_box_of_a_picture_has_its_whole_caption(crowd, draw, written):
    draw(*crowd[0])
    assert {text for text, x, _ in written if x < 620} >= crowd[1]
    Path("a.txt").write_text("2 2 1 1 1 1 0 Car 0.5\n" * 40 + "5 5 1 1 1 1 0 Van 0.5\n")
    draw(*crowd[0])
    assert "Boxes: 1 x Van: no points; 40 x Car" in [text for text, _, _ in written]


def test_the_first_view_has_every_box_with_its_caption_and_its_readout(crowd, view):
    page = view(*crowd[0], size=(420, 800))
    labels, room = page.locator("#labels .object"), page.locator("#stage").bounding_box()
    assert set(labels.all_text_contents()) == crowd[1]
    for place in (label.bounding_box() for label in labels.all()):
        assert room["x"] - 1 <= place["x"] <= room["x"] + room["width"] - place["width"] + 1
    page.uncheck("#show-box")
    image = stage(page)
    rows, columns = np.nonzero((image[..., 0] > 150) & (image[..., 1] < 60))
    page.mouse.move(room["x"] + columns.mean(), room["y"] + rows.mean())
    assert readout(page) == {
        "box": "construction_vehicle_with_a_trailer: no points",
        "points in the box": "0",
        "voxels in the box": "0",
    }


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
