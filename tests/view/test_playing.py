"""Folders of results and recordings as pages that play."""

import shutil

import numpy as np
import pytest
from sources import bags
from support import SAMPLES
from view.markers import COLOURS, middle_of, shades_of, write_markers
from view.pages import hover_over, listed, readout, stage

import voxcli
from voxcli.view import playing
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
    monkeypatch.setattr(playing, "MAX_CUBES_IN_ALL", 30)
    for number, voxels in enumerate([10, 11, 12]):
        save(tmp_path / f"out/{number}.npz", [(x, 0, 0) for x in range(voxels)])
    assert "2 of the frames are coarsened" in cli("view", "out", "-o", "view.html").err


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
