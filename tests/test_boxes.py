"""`points_in_boxes`, against a plain loop."""

import math
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxcli


def plain(points, boxes):
    def holds(box, point):
        x, y, z = (float(point[axis]) - box[axis] for axis in range(3))
        ahead, left = x * math.cos(box[6]) + y * math.sin(box[6]), y * math.cos(box[6]) - x * math.sin(box[6])
        return abs(ahead) <= box[3] / 2 and abs(left) <= box[4] / 2 and abs(z) <= box[5] / 2

    return [next((number for number, box in enumerate(boxes) if holds(box, point)), -1) for point in points]


@pytest.fixture(params=["native", "numpy"])
def _either_way(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setitem(sys.modules, "_voxcli_kernels", None)


@pytest.mark.usefixtures("_either_way")
@given(
    st.integers(0, 999), st.integers(0, 40), st.sampled_from(["f4", "f8", "i2"]), st.sampled_from([1, 1e5])
)
def test_random_boxes(seed, count, kind, stray):
    random = np.random.default_rng(seed)
    boxes = random.uniform((-9, -9, -2, 0, 0, 0, -7), (9, 9, 2, 12, 5, 5, 7), (count, 7))
    boxes[:1, :2] *= stray
    points = random.normal(0, (6, 6, 2, 1), (150, 4)).astype(kind)
    if kind != "i2":
        points[0, seed % 3], points[1, seed % 3] = np.nan, np.inf
    found = voxcli.points_in_boxes(points, boxes)
    assert found.dtype == np.int32 and found.tolist() == plain(points, boxes.tolist())


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("turns", range(-2, 4))
def test_faces_are_included(turns):
    corners = np.array([(x, y, z) for x in (-2, 2) for y in (-1, 1) for z in (-0.5, 0.5)])
    corners, box = corners[:, [1, 0, 2]] if turns % 2 else corners, [(0, 0, 0, 4, 2, 1, turns * np.pi / 2)]
    assert voxcli.points_in_boxes(corners, box).tolist() == [0] * 8
    assert voxcli.points_in_boxes(corners * (1 + 1e-15), box).tolist() == [-1] * 8


def test_argoverses_own_counts(data):
    table = (
        pytest.importorskip("pyarrow.feather").read_table(data / "argoverse/annotations.feather").to_pylist()
    )
    cloud = voxcli.read(data / "argoverse/sensors/lidar/315966265259836000.feather")
    rows = [row for row in table if row["timestamp_ns"] == 315966265259836000]
    for row in rows:
        box = [row[key] for key in ("tx_m", "ty_m", "tz_m", "length_m", "width_m", "height_m")]
        found = voxcli.points_in_boxes(cloud, [[*box, 2 * math.atan2(row["qz"], row["qw"])]])
        assert (found == 0).sum() == pytest.approx(row["num_interior_pts"], abs=2, rel=0.02)
    assert len(rows) > 50


@pytest.mark.parametrize(
    ("points", "boxes", "words"),
    [
        (np.ones((3, 2)), np.ones((1, 7)), "the points are"),
        (np.ones((3, 3)), np.ones((1, 6)), "the boxes are"),
        (np.ones((3, 3)), [[0, 0, 0, 1, -1, 1, 0]], "box 0 has a negative"),
        (np.ones((3, 3)), [[1] * 7, [np.nan] * 7], "box 1 has a number that is not finite"),
    ],
)
def test_refusals(points, boxes, words):
    with pytest.raises(voxcli.DataError, match=words):
        voxcli.points_in_boxes(points, boxes)
