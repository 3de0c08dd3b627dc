"""`--min-points` in `voxelize`."""

import collections

import numpy as np
import pytest
from batches import counts
from support import SAMPLES

import voxcli

STREET = SAMPLES / "street.bin"
POINTS = np.fromfile(STREET, np.float32).reshape(-1, 4)


def crowded(least):
    """The rows of the points of each voxel of 1 m that has so many, by z, y, x."""
    members = collections.defaultdict(list)
    for row, cell in enumerate(np.floor(POINTS[:, 2::-1]).tolist()):
        members[tuple(cell)].append(row)
    return [rows for _, rows in sorted(members.items()) if len(rows) >= least]


@pytest.mark.parametrize("options", [(), ("--reduce", "max"), ("--stats", "intensity:max"), ("--point-map",)])
def test_sparse_voxels_are_dropped_and_counted(every_strategy, options):
    ran = every_strategy("voxelize", STREET, "--voxel-size", 1, "--min-points", 5, *options)
    result, expected = voxcli.load("out/a.npz"), crowded(5)
    assert result.counts.tolist() == list(map(len, expected)) and result.meta["min_points"] == 5
    assert ran.json["dropped"]["min_points"] == len(POINTS) - result.counts.sum()
    fold = np.max if len(options) == 2 else np.sum
    np.testing.assert_allclose(result.features[:, -1], [fold(POINTS[rows, 3]) for rows in expected], 1e-4)
    if "--point-map" in options:
        assert np.flatnonzero(result.point_to_voxel >= 0).tolist() == sorted(np.concatenate(expected))


def test_with_a_cap_on_the_points(every_strategy):
    every_strategy("voxelize", STREET, "--voxel-size", 1, "--min-points", 3, "--max-points", 3)
    expected = [POINTS[rows[:3]] for rows in sorted(crowded(3))]
    np.testing.assert_array_equal(voxcli.load("out/a.npz").voxels, expected)


def test_a_tensor_s_dropped_points_get_no_gradient():
    points = pytest.importorskip("torch").tensor(POINTS, requires_grad=True)
    voxcli.voxelize(points, voxcli.Grid(1), min_points=5, backend="torch").features.sum().backward()
    assert np.flatnonzero(points.grad[:, 3]).tolist() == sorted(np.concatenate(crowded(5)))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (STREET, ("--max-voxels", 9)),
        (STREET, ("--max-points", 2)),
        (SAMPLES / "shapes/knot.ply", ("--mesh", "solid")),
    ],
)
def test_it_is_refused_where_the_counts_are_not_whole(cli, source, options):
    ran = cli("voxelize", source, "--voxel-size", 1, "--min-points", 3, *options)
    assert ran.status == 2 and "--min-points" in ran.err


def test_a_batch_filters_its_tables_and_holds_it_for_a_setting(cli):
    batch = ("batch", STREET, "-o", "out", "--voxel-size", 1, "--stats", "count", "--to", "csv", "--json")
    assert counts(cli(*batch, "--min-points", 3)) == (1, 0, 0)
    assert voxcli.read("out/street.csv")["count"].tolist() == list(map(len, crowded(3)))
    assert "other settings" in cli(*batch, "--min-points", 4).err
