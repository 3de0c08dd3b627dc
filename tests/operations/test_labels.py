from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxcli


def in_voxels(*groups):
    """Points whose x is their group's number, and the labels in a row."""
    points = [[number + 0.5, 0.5, 0.5, label] for number, group in enumerate(groups) for label in group]
    return np.array(points, np.float32), [label for group in groups for label in group]


@given(
    st.lists(st.lists(st.integers(-2, 3), min_size=1, max_size=7), min_size=1, max_size=9),
    st.sampled_from([None, 0]),
)
def test_majority_with_ties_to_the_smallest(groups, ignore):
    points, labels = in_voxels(*groups)
    votes = [Counter(label for label in group if label != ignore) for group in groups]
    expected = [min(vote, key=lambda label: (-vote[label], label), default=ignore) for vote in votes]
    result = voxcli.voxelize(points, voxcli.Grid(1), labels=labels, ignore_label=ignore)
    assert result.labels.tolist() == expected
    assert result.point_to_voxel is None


@pytest.mark.parametrize(
    ("mixed", "expected"), [("majority", [11, 20, 255, 7]), ("ignore", [11, 255, 255, 7])]
)
def test_the_ignore_label(mixed, expected):
    points, _ = in_voxels((11, 11), (20, 21), (255, 255), (255, 255, 7))
    result = voxcli.voxelize(points, voxcli.Grid(1), labels="intensity", ignore_label=255, mixed_labels=mixed)
    assert result.labels.tolist() == expected


def test_an_ignore_label_that_the_type_cannot_hold():
    points, labels = in_voxels((1, 2), (200,))
    result = voxcli.voxelize(
        points, voxcli.Grid(1), labels=np.uint8(labels), ignore_label=-100, mixed_labels="ignore"
    )
    assert result.labels.tolist() == [-100, 200]


def test_only_points_that_the_cap_keeps_vote():
    points, labels = in_voxels((5, 9, 9))
    assert voxcli.voxelize(points, voxcli.Grid(1), labels=labels, max_points=1).labels.tolist() == [5]


def test_labels_follow_their_points_through_a_shuffle():
    points, labels = in_voxels(*[(number,) for number in range(30)])
    result = voxcli.voxelize(points, voxcli.Grid(1), labels=labels, shuffle=1, max_points=1)
    assert result.labels.tolist() == result.coords[:, 2].tolist() != list(range(30))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.label", lambda labels: (np.uint32(labels) | 77 << 16).tofile("a.label")),
        ("a_lidarseg.bin", lambda labels: np.uint8(labels).tofile("a_lidarseg.bin")),
        ("a.npy", lambda labels: np.save("a.npy", np.array(labels)[:, None])),
    ],
)
def test_label_files(cli, name, write):
    points, labels = in_voxels((4, 4, 9), (200,))
    points.tofile("a.bin")
    write(labels)
    command = (
        "voxelize",
        "a.bin",
        "--columns",
        4,
        "--voxel-size",
        1,
        "--labels",
        name,
        "-o",
        "a.npz",
        "--overwrite",
    )
    assert cli(*command).status == 0
    assert np.load("a.npz")["labels"].tolist() == [4, 200]
    write(labels * 2)
    ran = cli(*command)
    assert ran.status == 1
    assert f"{name}: has 8 labels for 4 points" in ran.err


def test_semantickittis_own_labels(cli, data):
    scan = data / "lidar" / "semantickitti_excerpt.bin"
    cli(
        "voxelize",
        scan,
        "--voxel-size",
        0.001,
        "--labels",
        scan.with_suffix(".label"),
        "--point-map",
        "-o",
        "a.npz",
    )
    result = voxcli.load("a.npz")
    assert (
        result.to_points(result.labels).tolist()
        == np.fromfile(scan.with_suffix(".label"), "<u2")[::2].tolist()
    )


@pytest.mark.parametrize(
    ("labels", "message"), [([1], "2 points but 1 labels"), ([0.5, 1], "not whole numbers")]
)
def test_labels_that_do_not_fit(labels, message):
    with pytest.raises(voxcli.DataError, match=message):
        voxcli.voxelize(np.ones((2, 3)), voxcli.Grid(1), labels=labels)
