import subprocess

import laspy
import numpy as np
import pytest
from support import SAMPLES, VOXCLI
from view.markers import (
    BIRDS_EYE,
    FROM_THE_CORNER,
    OBLIQUE,
    TOP,
    UTM,
    assert_seen_from,
    middle_of,
    pixels,
    shades_of,
    write_markers,
    write_ply,
)

from voxcli.view.overlay import FATES
from voxcli.view.picture import histogram


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--order xyz --reduce max",
        "--reduce prod --max-points 2",
        "--features blue,red,green --range -1,-2,-1,10,7,5",
    ],
)
def test_voxels_are_where_their_coords_say(cli, draw, markers, options):
    assert cli("voxelize", markers, "--voxel-size", 1, *options.split(), "-o", "result.npz").status == 0
    picture = draw("result.npz")
    assert_seen_from(pixels(picture, BIRDS_EYE), *TOP)
    assert_seen_from(pixels(picture, OBLIQUE), *FROM_THE_CORNER)


def test_georeferenced_voxels_lie_beside_their_axis_labels(draw, tmp_path, written):
    picture = draw(write_markers(tmp_path / "utm.ply", UTM, 0.02), "--voxel-size", 0.02)
    assert_seen_from(pixels(picture, OBLIQUE), *FROM_THE_CORNER)
    column, row = middle_of(shades_of(pixels(picture, BIRDS_EYE), (0, 0, 255))) + np.array(BIRDS_EYE[:2])
    labels = [(float(text), x, y) for text, x, y in written if text[:3] in ("500", "499", "487") and x < 620]
    eastings = np.array([(x, value) for value, x, _ in labels if value < 1e6])
    northings = np.array([(y, value) for value, _, y in labels if value > 1e6])
    assert np.polyval(np.polyfit(*eastings.T, 1), column) == pytest.approx(UTM[0] + 0.03, abs=0.001)
    assert np.polyval(np.polyfit(*northings.T, 1), row) == pytest.approx(UTM[1] + 0.11, abs=0.001)


def test_a_near_voxel_hides_a_far_one(draw, tmp_path):
    red, green = np.array([(255, 0), (0, 255)], np.uint8)
    cloud = write_ply(tmp_path / "stack.ply", [(0, 0, 3), (0, 0, 0)], red=red, green=green, blue=red * 0)
    image = pixels(draw(cloud, "--voxel-size", 1, "--max-voxels", 2), BIRDS_EYE)
    assert shades_of(image, (255, 0, 0)).any()
    assert not shades_of(image, (0, 255, 0)).any()


def test_dropped_points_show_in_the_colour_of_their_cause(draw, tmp_path, written):
    xyz = [(0.5, 0.5, 0.5), (0.5, 0.5, 0.5), (2.5, 0.5, 0.5), (5.5, 0.5, 0.5)]
    options = ("--voxel-size", 1, "--range", "0,0,0,4,4,4", "--max-points", 1, "--max-voxels", 1)
    image = pixels(draw(write_ply(tmp_path / "row.ply", xyz), *options), BIRDS_EYE)
    causes = ("max_points", "max_voxels", "out_of_range")
    first, second, third = (middle_of((image == FATES[cause].colour).all(axis=2))[0] for cause in causes)
    assert (third - first) / (second - first) == pytest.approx(2.5, abs=0.05)
    assert {"1 out of range", "1 over --max-points", "1 over --max-voxels"} <= {text for text, *_ in written}


def test_an_empty_result_draws_its_box_and_says_why(cli, draw, markers, written):
    cli("voxelize", markers, "--voxel-size", 1, "--range", "100,100,100,110,105,104", "-o", "empty.npz")
    box = pixels(draw("empty.npz"), (80, 92, 620, 712)).min(axis=2) > 70
    rows, columns = np.nonzero(box)
    assert np.ptp(rows) > 200
    assert box[rows.min() : rows.min() + 2].any(axis=0).sum() > 0.95 * np.ptp(columns)
    assert any("no point is inside the range" in text for text, *_ in written)


def test_a_stray_point_leaves_the_picture_as_it_was(draw, tmp_path):
    street = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
    np.vstack([street, np.float32([[40_000, -30_000, 900, 0]])]).tofile(tmp_path / "stray.bin")
    plain, stray = (
        pixels(draw(path, "--voxel-size", 0.2), BIRDS_EYE) for path in (SAMPLES / "street.bin", "stray.bin")
    )
    assert (np.abs(plain - stray).max(axis=2) > 8).mean() < 0.02  # the fitted box's lines


def test_the_histogram_counts_every_voxel_once():
    assert histogram(np.bincount([1, 1, 3])) == [("1", 2), ("2", 0), ("3", 1)]
    assert histogram(np.bincount([1, 2, 3, 4, 20])) == [
        ("1", 1),
        ("2-3", 2),
        ("4-7", 1),
        ("8-15", 0),
        ("16-20", 1),
    ]


def test_the_last_bar_takes_all_crowded_voxels(draw, tmp_path, written):
    draw(write_ply(tmp_path / "crowd.ply", [(0, 0, 0)] * 2048 + [(5, 0, 0)] * 9000), "--voxel-size", 1)
    texts = [text for text, *_ in written]
    assert texts[texts.index("2048+") - 1] == "2"


@pytest.mark.parametrize("stored", [(65535, 32896, 0), (255, 128, 0)])
def test_las_orange_is_orange_at_either_depth(draw, tmp_path, stored):
    las = laspy.create(point_format=3)
    las.x, las.y, las.z = np.full((3, 2), 0.5)
    las.red, las.green, las.blue = np.array([stored, stored]).T
    las.write(tmp_path / "orange.las")
    assert pixels(draw("orange.las", "--voxel-size", 1))[400, 330].tolist() == [255, 128, 0]


def test_ply_orange_is_orange(draw, tmp_path):
    red, green, blue = np.array([[255], [128], [0]], np.uint8)
    cloud = write_ply(tmp_path / "orange.ply", (0, 0, 0), red=red, green=green, blue=blue)
    assert pixels(draw(cloud))[400, 330].tolist() == [255, 128, 0]


@pytest.mark.parametrize("display", ["unset", "without OpenGL"])
def test_a_picture_needs_no_display_and_no_opengl(markers, tmp_path, request, display):
    if display != "unset":
        request.getfixturevalue("xvfb")("-extension", "GLX")
    subprocess.run([*VOXCLI, "view", markers, "--voxel-size", "1", "-o", tmp_path / "view.png"], check=True)
    assert_seen_from(pixels(tmp_path / "view.png", BIRDS_EYE), *TOP)


@pytest.mark.parametrize(
    ("xyz", "options"),
    [
        ([], ""),
        ([(np.nan, 0, 0)], ""),
        ([(1, 2, 3)], ""),
        ([(0, 0, 0), (0, 0, 900)], ""),
        ([(0, 0, 0), (2e6, 0, 0)], "--voxel-size 0.001"),
        ([(0, 0, 0), (1e-7, 1e-7, 0)], ""),
        ([(0, 0, 0), (1e300, 0, 0)], "--voxel-size 1 --range -1e9,-1e9,-1e9,1e9,1e9,1e9"),
        ([(0, 0, 0), (1, 1, 1)], "--range 0,0,0,5,5,0.001"),
        ([(0, 0, 0)], "--voxel-size 1000,0.001,1"),
    ],
)
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_degenerate_clouds_draw_in_every_form(cli, draw, tmp_path, xyz, options):
    arguments = (write_ply(tmp_path / "odd.ply", xyz), *options.split())
    assert pixels(draw(*arguments)).shape[1] == 1600
    assert draw(*arguments, to="view.html").read_bytes().endswith(b"</html>\n")
    assert draw(*arguments, to="view.ply").read_bytes().startswith(b"ply\n")
    drawn = cli("view", *arguments, "--terminal")
    assert drawn.status == 0, drawn.err
    assert max(map(len, drawn.out.splitlines())) <= 120


@pytest.mark.parametrize(
    "name", ["lidar/nuscenes.pcd.bin", "las/autzen_trim.laz", "pcd/table_scene_mug_stereo_textured.pcd"]
)
def test_real_scans_fill_the_picture_with_no_options(draw, data, name):
    image = pixels(draw(data / name), OBLIQUE)
    assert (np.abs(image - image[0, 0]).max(axis=2) > 50).mean() > 0.02
