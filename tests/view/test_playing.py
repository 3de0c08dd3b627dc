"""Folders of results and recordings as pages that play."""

import functools
import json
import shutil

import numpy as np
import pytest
from sources import bags
from support import SAMPLES
from view.markers import COLOURS, middle_of, shades_of, write_markers
from view.pages import described, hover_over, listed, readout, stage

import voxcli
from voxcli.view import playing, showing
from voxcli.view.space import PATH_COLOUR

LOWEST, HIGHEST = (70, 50, 126), (253, 231, 37)


def save(path, cells):
    path.parent.mkdir(exist_ok=True)
    voxcli.save(voxcli.voxelize(np.reshape(cells, (-1, 3)) + 0.5, voxcli.Grid(1)), path)


def press(page, key, name):
    page.keyboard.press(key)
    page.wait_for_selector(f"#frame-name:text-is('{name}')")


def test_frames_share_one_camera_and_one_colour_scale(view, tmp_path):
    for name, cell in {"2": (0, 0, 0), "10": (6, 3, 4)}.items():
        save(tmp_path / f"out/{name}.npz", cell)
    page = view("out", "--color", "height")
    page.click("#top")
    first = stage(page)
    press(page, "ArrowRight", "10.npz")
    second = stage(page)
    low, high = (first == LOWEST).all(axis=2), (second == HIGHEST).all(axis=2)
    assert not (first == HIGHEST).all(axis=2).any()
    across, down = middle_of(high) - middle_of(low)
    assert (across / down, across / low.any(axis=0).sum()) == pytest.approx((-2, 6), rel=0.04)
    assert hover_over(page, HIGHEST)["centre (x, y, z)"] == "6.5, 3.5, 4.5"
    press(page, "ArrowLeft", "2.npz")
    assert readout(page) is None


def test_the_strip_shows_odd_frames_and_every_control_steps(view, tmp_path):
    for number, voxels in enumerate([10, 12, 2, 0, 11, 40]):
        save(tmp_path / f"out/{number}.npz", [(x, 0, 0) for x in range(voxels)])
    (tmp_path / "out/6<b>.npz").write_bytes(b"PK cut short")
    page = view("out")
    bars = page.locator("#strip div")
    assert bars.evaluate_all("(all) => all.map((bar) => bar.matches('.odd'))") == [0, 0, 1, 1, 0, 1, 1]
    shares = bars.evaluate_all("(all) => all.map((bar) => parseFloat(bar.style.getPropertyValue('--share')))")
    assert shares == [25, 30, 5, 0, 27.5, 100, 0]

    bars.nth(2).click()
    page.wait_for_selector("#frame-odd:text-is('few voxels')")
    assert page.text_content("#frame-summary").startswith("2 points, 2 kept, 2 voxels")
    page.focus("#frame")
    press(page, "End", "6<b>.npz")
    assert "6<b>.npz: is damaged" in page.text_content("#notes")
    press(page, "ArrowLeft", "5.npz")
    assert (listed(page, "#facts")["voxels"], page.text_content("#notes")) == ("40", "")

    page.click("#play")
    page.wait_for_selector("#frame-name:text-matches('^[0-4]')")  # past the end
    page.click("#play")
    paused = page.input_value("#frame")
    page.wait_for_timeout(400)
    assert (page.input_value("#frame"), page.text_content("#play")) == (paused, "Play")


def test_a_posed_sequence_plays_in_the_world_frame(view, tmp_path):
    (tmp_path / "drive").mkdir()
    for number in range(3):
        write_markers(tmp_path / f"drive/{number}.ply", (-2 * number, -4, 0))
    (tmp_path / "poses.txt").write_text(
        "".join(f"1 0 0 {2 * number} 0 1 0 4 0 0 1 0\n" for number in range(3))
    )
    page = view("drive", "--poses", "poses.txt", "--voxel-size", 1)
    page.click("#top")
    press(page, "ArrowRight", "1.ply")
    assert hover_over(page, COLOURS["yellow"])["centre (x, y, z)"] == "4.5, 2.5, 3.5"
    page.mouse.move(0, 0)
    image = stage(page)
    red, yellow = (middle_of(shades_of(image, COLOURS[name])) for name in ("blue", "yellow"))
    scale, sensors = (yellow - red)[0] / 3, (image == PATH_COLOUR).all(axis=2)
    np.testing.assert_allclose(middle_of(sensors), yellow + scale * np.array([-2.5, -1.5]), atol=3)

    joined = view("drive", "--poses", "poses.txt", "--voxel-size", 1, "--join")
    assert not joined.is_visible("#player")
    assert [listed(joined, "#facts")[name] for name in ("points", "voxels")] == ["30", "4"]


def test_a_bag_plays(view, cli):
    clouds = [np.float32([(x, 0, 0, 1) for x in range(count)]) for count in (3, 4, 5, 6)]
    bag = bags.write("mcap", [bags.cloud(number / 10, cloud) for number, cloud in enumerate(clouds)])
    page = view(bag, "--voxel-size", 1, "--frames", "1:")
    press(page, "ArrowRight", "drive.mcap#2")
    assert (listed(page, "#facts")["voxels"], page.text_content("#frame-number")) == ("5", "2 of 3")


def test_each_frame_may_be_a_window(view):
    sizes = [path.stat().st_size // 16 for path in sorted(SAMPLES.glob("drive/velodyne/*.bin"))]
    page = view(SAMPLES / "drive", "--sweeps", 2, "--frames", ":3")
    press(page, "ArrowRight", "000001.bin")
    assert listed(page, "#facts")["points"] == f"{sizes[0] + sizes[1]:,}"


@pytest.mark.parametrize("job", ["--voxel-size 1", "--preset semantickitti-ssc --ahead 0"])
def test_the_batch_of_a_sequence_plays_though_it_has_the_sequences_folders(cli, job):
    assert cli("batch", SAMPLES / "drive", *job.split(), "--frames", ":2", "-j", 1, "-o", "out").status == 0
    assert cli("view", "out", "-o", "view.html").out == "wrote view.html: 2 frames, 0 odd\n"
    assert cli("view", "out", "-o", "sheet.png").status == 0


def test_too_many_frames_are_refused_before_any_is_read(cli, tmp_path):
    (tmp_path / "out").mkdir()
    for number in range(201):
        (tmp_path / f"out/{number}.npz").write_bytes(b"PK")
    ran = cli("view", "out", "-o", "view.html")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "--frames ::2" in ran.err
    assert "0.npz: is damaged" in cli("view", "out", "--frames", "::2", "-o", "view.html").err
    assert not (tmp_path / "view.html").exists()


def test_frames_share_the_pages_room(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(playing, "_FULL_FRAMES", 1)
    monkeypatch.setattr(showing, "Look", functools.partial(showing.Look, cubes=30))
    for number, voxels in enumerate([10, 11, 12]):
        save(tmp_path / f"out/{number}.npz", [(x, 0, 0) for x in range(voxels)])
    assert "2 of the frames are coarsened" in cli("view", "out", "-o", "view.html").err


def test_the_keys_still_step_and_play_after_the_mouse_has_used_a_control(view, tmp_path):
    for number in range(9):
        save(tmp_path / f"out/{number}.npz", [(0, 0, z) for z in range(9)])
    page = view("out", "--color", "count")
    for number, control in enumerate(["#ceiling", "#colouring", "#show-box", "#top"], 1):
        page.click(control)
        if control == "#colouring":
            page.keyboard.press("Enter")  # closes its list
        before = [page.input_value(one) for one in ("#ceiling", "#colouring")]
        press(page, "ArrowRight", f"{number}.npz")
        assert [page.input_value(one) for one in ("#ceiling", "#colouring")] == before
    page.click("#floor")
    page.keyboard.press("Space")
    page.wait_for_selector("#play:text-is('Pause')")

    page.click("#ceiling")
    page.keyboard.press("Tab")
    before = int(page.input_value("#floor"))
    page.keyboard.press("ArrowLeft")
    assert int(page.input_value("#floor")) == before - 1


def test_a_phone_steps_by_touch_and_shows_the_ends_of_long_names(view, tmp_path):
    for number in range(3):
        save(tmp_path / f"out/{'n008-2018-08-01__LIDAR_TOP__' * 3}{number}.npz", (0, 0, 0))
    page = view("out", size=(360, 700), has_touch=True)
    for button, number in (("#next", 2), ("#next", 3), ("#previous", 2)):
        page.tap(button)
        page.wait_for_selector(f"#frame-number:text-is('{number} of 3')")
    name, room = (page.locator(one).bounding_box() for one in ("#frame-name", "#player strong"))
    assert name["width"] > room["width"]
    assert name["x"] + name["width"] == pytest.approx(room["x"] + room["width"], abs=1)
    assert room["x"] + room["width"] <= 360


@pytest.mark.parametrize(
    ("shifts", "far"),
    [
        ([0, 0, 1, 1, 0, 0, 0], [2, 3]),
        ([1, 1, 0, 0, 0], [0, 1]),
        ([0, 0, 1, 2], [2, 3]),
        ([0, 1], [1]),
        ([0, 0.004, 0.008, 0.012], []),  # a thinned drive
    ],
)
def test_far_frames_are_odd_and_set_neither_the_view_nor_the_colours(draw, tmp_path, shifts, far):
    for number, shift in enumerate(shifts):
        save(tmp_path / f"out/{number}.npz", np.array([(0, 0, 0), (9, 9, 4)]) + round(100_000 * shift))
    page = described(draw("out", to="view.html"))
    assert [number for number, frame in enumerate(page["frames"]) if frame["odd"] == "far away"] == far
    assert all("out of view" in page["frames"][number]["notes"][0] for number in far)
    if far:
        assert page["colourings"][page["colouring"]]["domain"] == [0.5, 4.5]
        assert np.ptp(page["frame"], axis=0).tolist() == [10, 10, 5]


@pytest.mark.parametrize("folder", ["all/out/b", "all/out", "all"])
def test_failed_scans_show_in_any_folder_above_or_below_the_batchs(cli, tmp_path, folder):
    (tmp_path / "in/b").mkdir(parents=True)
    (tmp_path / "all").mkdir()
    for name in ("1", "b/1", "b/2"):
        np.save(f"in/{name}.npy", np.zeros((4, 3)))
    for name in ("3", "b/3"):
        (tmp_path / f"in/{name}.npy").write_text("cut")
    assert cli("batch", "in", "-o", "all/out", "--voxel-size=1", "--jobs=1").status == 1
    for output in ("view.html", "sheet.png"):
        assert cli("view", folder, "-o", output).err.count("failed in the batch") == 2 - folder.endswith("b")
    assert tmp_path.name not in json.dumps(described(tmp_path / "view.html"))


def test_a_colour_that_few_frames_have_is_shown_for_those(cli, draw, tmp_path):
    (tmp_path / "out").mkdir()
    for number, labels in enumerate([None, [7], None]):
        voxcli.save(voxcli.voxelize(np.zeros((1, 3)), voxcli.Grid(1), labels=labels), f"out/{number}.npz")
    page = described(draw("out", "--color", "label", to="view.html"))
    assert page["colourings"][page["colouring"]]["names"] == ["7"]
    assert [bool(frame["values"][page["colouring"]]) for frame in page["frames"]] == [False, True, False]
    draw("out", "--color", "label")
    for output in ("a.html", "a.png"):
        assert "one of height, count, x, y, z, label" in cli("view", "out", "--color=speed", "-o", output).err


def test_a_slice_that_one_grid_lacks_is_shown_for_the_others(cli, view, tmp_path):
    (tmp_path / "out").mkdir()
    for number, points in enumerate([np.empty((0, 3)), np.array([(4.5, 0.5, 5.5), (1.5, 0.5, 0.5)])]):
        voxcli.save(voxcli.occupancy(points, voxcli.Grid(1), sensor=(0, 0, 0)), f"out/{number}.npz")
    page = view("out", "--slice", 3.5)
    assert "does not reach the height 3.5" in page.text_content("#notes")
    press(page, "ArrowRight", "1.npz")
    assert page.text_content("#layer-height") == "3 to 4"
    assert "from 0 to under 6" in cli("view", "out", "--slice", 6, "-o", "a.html").err


@pytest.mark.parametrize("contents", [b"", b"cut short"])
def test_a_damaged_scan_spares_its_neighbours_under_drop_moving(draw, tmp_path, contents):
    pytest.importorskip("_voxcli_kernels")
    shutil.copytree(SAMPLES / "drive", "drive")
    (tmp_path / "drive/velodyne/000001.bin").write_bytes(contents)
    page = described(draw("drive", "--poses=auto", "--drop-moving", "--frames=:4", to="view.html"))
    assert [frame["odd"] for frame in page["frames"]] == ["", "unreadable", "", ""]
    assert "moving" in page["frames"][2]["points"]


def test_an_empty_first_scan_does_not_choose_the_voxel_size(draw, tmp_path):
    (tmp_path / "scans").mkdir()
    np.save("scans/0.npy", np.empty((0, 3)))
    np.save("scans/1.npy", (np.indices((100, 100, 1)).reshape(3, -1).T + 0.5) / 1000)
    assert described(draw("scans", to="view.html"))["frames"][1]["size"] == [0.002] * 3


@pytest.mark.parametrize("box", [(), ("--range", "0,-40,-3,70.4,40,1")])
def test_five_kitti_frames_stay_under_4_mb(draw, data, tmp_path, box):
    (tmp_path / "scans").mkdir()
    scans = [*data.glob("lidar/kitti_*.bin"), *data.glob("semantickitti/sequences/00/velodyne/*.bin")]
    assert len(scans) == 5
    for number, scan in enumerate(scans):
        shutil.copy(scan, tmp_path / f"scans/{number}.bin")
    page = draw("scans", "--voxel-size", 0.2, *box, to="view.html")
    assert page.read_text("utf-8").count('"cells": [') == 5
    assert page.stat().st_size < 4_000_000
