"""Cylindrical and rounded cells are drawn where they are."""

import math

import numpy as np
import plyfile
import pytest
from view.markers import BIRDS_EYE, FROM_THE_CORNER, OBLIQUE, pixels, shades_of, write_ply
from view.pages import PANEL, hover_over, readout, stage

# Cells of radius and angle, in steps of 2 and an eighth of a turn from -pi.
WEDGES = {(255, 0, 0): (3, 4), (0, 255, 0): (1, 6), (0, 0, 255): (2, 1)}
EIGHTH = math.pi / 4


def sector(radius, angle):
    """Points all over a wedge's floor, evenly by area."""
    x, y = np.mgrid[-8:8:0.02, -8:8:0.02].reshape(2, -1)
    inside = (np.hypot(x, y) // 2 == radius) & ((np.arctan2(y, x) + math.pi) // EIGHTH == angle)
    return np.column_stack([x[inside], y[inside]])


@pytest.fixture
def wedges(tmp_path):
    xyz = [(*sector(*cell).mean(axis=0), 0.5) for cell in WEDGES.values()]
    red, green, blue = np.array(list(WEDGES), np.uint8).T
    cloud = write_ply(tmp_path / "wedges.ply", xyz, red=red, green=green, blue=blue)
    grid = ("--voxel-size", f"2,{EIGHTH},1", "--range", f"0,{-math.pi},0,8,{math.pi},1")
    return cloud, "--coordinates", "cylindrical", *grid


def assert_are_the_wedges(masks, squash=1, slack=0.06):
    """From above, each mask has its sector's middle and area, at one scale."""
    seen = np.array([np.argwhere(mask).mean(axis=0)[::-1] * (1, -squash) for mask in masks])
    sectors = [sector(*cell) for cell in WEDGES.values()]
    true = np.array([points.mean(axis=0) for points in sectors])
    scale = np.ptp(seen[:, 0]) / np.ptp(true[:, 0])
    np.testing.assert_allclose((seen - seen[0]) / scale, true - true[0], atol=4 * slack)
    areas = [squash * mask.sum() / scale**2 for mask in masks]
    np.testing.assert_allclose(areas, [len(points) * 0.02**2 for points in sectors], rtol=slack)


def test_the_picture_draws_wedges(draw, wedges):
    picture = draw(*wedges)
    assert_are_the_wedges([shades_of(pixels(picture, BIRDS_EYE), colour) for colour in WEDGES])
    seen, true = [], []
    for colour, cell in WEDGES.items():
        mask = shades_of(pixels(picture, OBLIQUE), colour)
        solid = np.vstack([np.insert(sector(*cell), 2, z, axis=1) for z in (0, 1)]) @ np.transpose(
            FROM_THE_CORNER
        )
        seen += [end(np.argwhere(mask)[:, ::-1] * (1, -1), axis=0) for end in (np.min, np.max)]
        true += [solid.min(axis=0), solid.max(axis=0)]
    scale = np.ptp(np.array(seen)[:, 0]) / np.ptp(np.array(true)[:, 0])
    np.testing.assert_allclose((seen - seen[0]) / scale, true - true[0], atol=0.12)


def test_the_page_draws_and_picks_wedges(view, wedges):
    page = view(*wedges)
    page.click("#top")
    masks = [shades_of(stage(page), colour) for colour in WEDGES]
    assert_are_the_wedges(masks)
    rows = hover_over(page, (255, 0, 0))
    assert rows["coords (z, angle, radius)"] == "0, 4, 3"
    centre = [float(part) for part in rows["centre (x, y, z)"].split(",")]
    assert centre == pytest.approx([7 * math.cos(EIGHTH / 2), 7 * math.sin(EIGHTH / 2), 0.5], abs=1e-3)
    # The wedge's own lower right corner, and that of the box around it which it does not reach.
    down, across = np.nonzero(masks[0])
    for row, found in ((down.max() - 5, True), (down.min() + 5, False)):
        page.mouse.move(PANEL + int(across.max()) - 5, int(row))
        assert (readout(page) is not None) == found


def test_the_terminal_draws_wedges(cli, wedges, monkeypatch):
    monkeypatch.setenv("LINES", "70")
    lines = cli("view", *wedges, "--color", "x", "--terminal").out.splitlines()[2:-2]
    picture = np.array([list(line[4:].ljust(120)) for line in lines])
    assert_are_the_wedges([picture == letter for letter in "@:."], squash=2, slack=0.3)


def test_the_mesh_holds_wedges(draw, wedges):
    mesh = plyfile.PlyData.read(draw(*wedges, to="mesh.ply"))
    xyz = np.column_stack([mesh["vertex"][axis] for axis in "xyz"]).astype(float)
    faces = np.stack(mesh["face"]["vertex_indices"])
    red = faces[mesh["vertex"]["red"][faces[:, 0]] == 255]
    assert np.linalg.det(xyz[red]).sum() / 6 == pytest.approx((8**2 - 6**2) * EIGHTH / 2, rel=0.003)
    x, y, _ = xyz[red.ravel()].T
    assert [np.arctan2(y, x).min(), np.arctan2(y, x).max()] == pytest.approx([0, EIGHTH], abs=1e-6)


def test_a_rounded_cell_lies_around_its_whole_number(view, draw, tmp_path):
    options = (write_ply(tmp_path / "one.ply", (2.7, 0.2, -1.2)), "--voxel-size", 1, "--rounding", "nearest")
    mesh = plyfile.PlyData.read(draw(*options, to="cube.ply"))["vertex"]
    assert [sorted(set(mesh[axis])) for axis in "xyz"] == [[2.5, 3.5], [-0.5, 0.5], [-1.5, -0.5]]
    assert hover_over(view(*options), (70, 50, 126))["centre (x, y, z)"] == "3, 0, -1"
