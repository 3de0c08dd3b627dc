"""The page under a finger, a keyboard and a mouse, in a small window, and in another browser."""

import itertools
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import ImageGrab
from support import SAMPLES
from view.markers import (
    COLOURS,
    FROM_THE_CORNER,
    assert_seen_from,
    middle_of,
    shades_of,
    write_markers,
    write_ply,
)
from view.pages import hover_over, place_of, readout, settle, stage

from voxcli.view.overlay import FATES

COORDS = "coords (z, y, x)"
PILLARS = ("--preset", "kitti-pointpillars", "--hard")

# The coords that the readout gives at each of some places in the window.
POINT_AT = """(places) => places.map(([clientX, clientY]) => {
  const move = new PointerEvent("pointermove", { clientX, clientY, pointerType: "mouse" });
  document.querySelector("#stage").dispatchEvent(move);
  return document.querySelector("#hover:not([hidden]) dd")?.textContent;
})"""
RECTANGLES = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"


def overlap(one, other):
    return all(
        one[low] < other[high] and other[low] < one[high]
        for low, high in (("left", "right"), ("top", "bottom"))
    )


def test_a_tap_or_a_long_press_reads_a_voxel(view, markers):
    page = view(markers, "--voxel-size", 1, has_touch=True)
    assert "tap a voxel" in page.inner_text("footer")
    page.touchscreen.tap(*place_of(page, COLOURS["yellow"]))
    assert readout(page)[COORDS] == "3, 2, 4"
    page.touchscreen.tap(300, 100)
    assert readout(page) is None

    (x, y), fingers = place_of(page, COLOURS["green"]), page.context.new_cdp_session(page)
    fingers.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    page.wait_for_timeout(700)
    assert readout(page)[COORDS] == "1, 0, 8"
    fingers.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x - 40, "y": y}]})
    assert readout(page) is None


def test_the_keyboard_reaches_the_picture_moves_the_view_and_reads_a_voxel(view, markers):
    page = view(markers, "--voxel-size", 1)
    page.click("#top")
    page.focus("#oblique")
    page.keyboard.press("Shift+Tab")
    assert page.evaluate("document.activeElement.id") == "stage"
    assert "Enter reads" in page.inner_text("footer")

    def after(*keys):
        for key in keys:
            page.keyboard.press(key)
        image = stage(page)
        return [middle_of(shades_of(image, COLOURS[name])) for name in ("red", "green")]

    red, green = after()
    assert np.linalg.norm(np.subtract(*after("-"))) == pytest.approx(0.8 * (green - red)[0], abs=2)
    np.testing.assert_allclose(after("+", "Shift+ArrowRight", "Shift+ArrowDown")[0], red - 20, atol=1)
    across, down = np.subtract(*after("ArrowRight")[::-1])
    assert np.degrees(np.arctan2(down, across)) == pytest.approx(10, abs=0.5)

    page.keyboard.press("Enter")
    assert readout(page)[COORDS] == "3, 2, 4"
    for _ in range(14):
        page.keyboard.press("Shift+ArrowRight")
    assert readout(page)[COORDS] == "1, 0, 8"
    page.keyboard.press("Escape")
    assert readout(page) is None


@pytest.mark.parametrize("real", [False, True])
def test_from_the_top_each_pixel_names_the_pillar_under_it(view, request, real):
    scan = request.getfixturevalue("data") / "lidar/kitti_000000.bin" if real else SAMPLES / "street.bin"
    page = view(scan, *PILLARS, size=(1280, 800))
    page.click("#top")
    settle(page)
    # The axes' numbers say where each pixel is: those of x share a row, and those of y a column.
    ticks = page.locator("#labels span:not(.axis)").evaluate_all(
        "(all) => all.map(({ textContent, style }) => [textContent, style.left, style.top].map(parseFloat))"
    )
    value, left, top = np.array(ticks).T
    of_x = np.abs(top - top.max()) < 0.5
    to_x, to_y = np.polyfit(left[of_x], value[of_x], 1), np.polyfit(top[~of_x], value[~of_x], 1)

    xyz = np.fromfile(scan, np.float32).reshape(-1, 4)[:, :3]
    cells = np.floor((xyz - np.float32([0, -39.68, -3])) / np.float32([0.16, 0.16, 4])).astype(int).tolist()
    pillars = {(x, y) for x, y, z in cells if z == 0}
    corner, expected = page.locator("#stage").bounding_box(), {}
    column, row = round((7 - to_x[1]) / to_x[0]), round(-to_y[1] / to_y[0])
    for across, down in itertools.product(range(column - 15, column + 15), range(row - 15, row + 15)):
        place = (np.polyval(to_x, across + 0.5) / 0.16, (np.polyval(to_y, down + 0.5) + 39.68) / 0.16)
        x, y = map(int, place)
        if (x, y) in pillars and all(0.02 < part % 1 < 0.98 for part in place):
            expected[corner["x"] + across, corner["y"] + down] = f"0, {y}, {x}"
    assert len(expected) > 200
    assert page.evaluate(POINT_AT, list(map(list, expected))) == list(expected.values())


def test_the_readout_follows_what_is_under_a_resting_pointer(view, markers):
    page = view(markers, "--voxel-size", 1)
    assert hover_over(page, COLOURS["green"])[COORDS] == "1, 0, 8"
    for shown in (False, True):
        page.press("#show-cubes", "Space")
        assert (readout(page) is not None) == shown
    page.press("#side", "Enter")
    assert readout(page) is None

    page.press("#top", "Enter")
    assert hover_over(page, COLOURS["green"])[COORDS] == "1, 0, 8"
    for _ in range(4):
        page.press("#stage", "-")
    assert readout(page) is None


def test_a_long_readout_fits_a_narrow_window_and_says_what_it_leaves_out(view, tmp_path):
    fields = {f"a_rather_long_name_for_field_{number}": np.arange(10) / 7 for number in range(19)}
    page = view(write_markers(tmp_path / "wide.ply", **fields), "--voxel-size", 1, size=(420, 640))
    hover_over(page, COLOURS["yellow"])
    page.select_option("#colouring", last := "a_rather_long_name_for_field_18 (sum)")
    rows = readout(page)
    assert float(rows[last]) == pytest.approx((6 + 7 + 8 + 9) / 7)
    assert rows[""] == f"+{3 + 7 + 19 - (len(rows) - 1)} more"
    picture, box = (page.locator(name).evaluate_all(RECTANGLES)[0] for name in ("#stage", "#hover"))
    assert all(box[side] >= picture[side] for side in ("left", "top"))
    assert all(box[side] <= picture[side] + 0.5 for side in ("right", "bottom"))
    assert not any(overlap(box, hint) for hint in page.locator("footer p:visible").evaluate_all(RECTANGLES))


def test_the_height_sliders_are_off_where_there_is_one_layer(view, markers):
    for size, live in (("1,1,4", False), ("1,1,2", True)):
        page = view(markers, "--voxel-size", size)
        assert [page.is_enabled(slider) for slider in ("#floor", "#ceiling")] == [live, live]


def test_the_picture_comes_back_with_the_webgl_context(view, markers):
    page = view(markers, "--voxel-size", 1)
    before = stage(page)
    page.evaluate(
        "window.gpu = stage.getContext('webgl2').getExtension('WEBGL_lose_context'); gpu.loseContext()"
    )
    page.wait_for_selector("#notes p")
    page.evaluate("gpu.restoreContext()")
    page.wait_for_selector("#notes p", state="detached")
    assert (stage(page) == before).all()


@pytest.mark.parametrize("box", ["40,40,0,50,45,4", "5000,0,0,5010,5,4"])
def test_an_empty_result_opens_with_the_missed_cloud_in_view(view, markers, box):
    image = stage(view(markers, "--voxel-size", 1, "--range", box))
    columns = np.flatnonzero((image == FATES["out_of_range"].colour).all(axis=2).any(axis=0))
    assert np.ptp(columns) > 40  # more than a speck


def test_legends_say_what_their_scale_is(view, tmp_path):
    xyz = [(number, 0, 0) for number in range(300)] + [(0, 0, 0)] * 31
    speed = np.r_[np.arange(299.0), np.nan, np.zeros(31)]
    page = view(write_ply(tmp_path / "row.ply", xyz, speed=speed), "--voxel-size", 1)
    assert page.inner_text("#legend").split() == ["1", "6", "32", "logarithmic"]
    page.select_option("#colouring", "speed (sum)")
    assert page.inner_text("#legend").split("\n") == [
        "2",
        "149",
        "296",
        "1st to 99th percentile",
        "NaN or infinite",
    ]


def test_no_axis_numbers_collide(view, markers):
    page = view(markers, "--voxel-size", 1, "--range", "-10,-10,-10,10,10,10")
    for button in ("top", "front", "side", "oblique"):
        page.click(f"#{button}")
        page.press("#stage", "ArrowDown")
        settle(page)
        labels = page.locator("#labels span").evaluate_all(RECTANGLES)
        assert len(labels) > 6
        assert not any(itertools.starmap(overlap, itertools.combinations(labels, 2)))


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="firefox-esr is not installed")
@pytest.mark.slow
def test_firefox_draws_the_page(xvfb, draw, markers, tmp_path):
    page = draw(markers, "--voxel-size", 1, to="view.html")
    xvfb()
    (profile := tmp_path / "profile").mkdir()
    quiet = (
        "browser.preonboarding.enabled",
        "browser.aboutwelcome.enabled",
        "datareporting.policy.dataSubmissionEnabled",
    )
    (profile / "user.js").write_text("".join(f'user_pref("{name}", false);\n' for name in quiet))
    command = [
        "firefox-esr",
        "--offline",
        "--no-remote",
        "--profile",
        profile,
        "--width",
        "1300",
        "--height",
        "850",
        page,
    ]
    variables = {**os.environ, "HOME": str(tmp_path)}
    with subprocess.Popen(
        command, env=variables, stderr=subprocess.DEVNULL, start_new_session=True
    ) as firefox:
        try:
            for _ in range(180):
                time.sleep(0.5)
                # Less the browser's own bars and the page's panel.
                screen = np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"])).astype(int)[150:, 300:]
                if all(shades_of(screen, colour).sum() > 2000 for colour in COLOURS.values()):
                    break
        finally:
            os.killpg(firefox.pid, signal.SIGKILL)
    assert_seen_from(screen, *FROM_THE_CORNER)
