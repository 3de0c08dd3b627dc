"""`voxcli.occupancy`, and grids built from many scans."""

import collections
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli import backends
from voxcli.cloud import ORIGIN, Sensors
from voxcli.grid import make_lattice
from voxcli.operations.occupancy.mapper import Mapper
from voxcli.request import Request

STREET = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
CLASSES = np.fromfile(SAMPLES / "street.label", np.uint16)[::2]
ROW = voxcli.Grid(1, (0, 0, 0, 6, 1, 1))


def mapper(grid, **rules):
    return Mapper(make_lattice(grid, "float32"), backends.create("auto"), Request(grid, **rules))


def along(*xs):
    return np.float32([[x, 0.5, 0.5] for x in xs]).reshape(-1, 3)


@pytest.mark.parametrize("grid", [voxcli.Grid(0.2, (0, -20, -2, 40, 20, 2)), voxcli.Grid((0.5, 0.3, 0.2))])
@pytest.mark.parametrize("options", [{}, {"ignore_label": 40, "mixed_labels": "ignore", "dtype": "float64"}])
def test_the_occupied_voxels_and_their_labels_are_voxelizes(grid, options):
    voxels = voxcli.voxelize(STREET, grid, labels=CLASSES, **options)
    result = voxcli.occupancy(STREET, grid, labels=CLASSES, **options)
    assert np.array_equal(np.argwhere(result.state == 2), voxels.coords)
    assert_same_bits(result.labels[result.state == 2], voxels.labels)
    assert not result.labels[result.state != 2].any()
    assert_same_bits(result.centers(), voxels.centers())
    assert result.meta["dropped"]["out_of_range"] == voxels.meta["dropped"]["out_of_range"]


def test_beams_start_where_the_caller_or_else_the_cloud_says():
    cloud = voxcli.Cloud(
        dict(zip("xyz", along(2.5, 3.5).T, strict=True)), sensors=Sensors(along(5.5).astype(float))
    )
    assert voxcli.occupancy(cloud, ROW).state.tolist() == [[[0, 0, 2, 2, 1, 1]]]
    assert voxcli.occupancy(cloud, ROW, sensor=(0, 0, 0)).state.tolist() == [[[1, 1, 2, 2, 0, 0]]]
    each = voxcli.occupancy(cloud, ROW, sensor=along(1.5, 4.5))
    assert each.state.tolist() == [[[0, 1, 2, 2, 1, 0]]]
    assert each.sensors.tolist() == along(1.5, 4.5).tolist()


def test_no_points():
    result = voxcli.occupancy(along(), ROW, labels=np.zeros(0, int), scan_counts=True, ignore_label=3)
    assert result.totals() == {"occupied": 0, "free": 0, "unknown": 6}
    assert not result.labels.any() and not result.hits.any()


scans = st.lists(
    st.lists(st.tuples(st.integers(-2, 7), st.integers(-1, 2)), max_size=6), min_size=1, max_size=6
)


@given(scans, st.integers(-2, 7), st.sampled_from([None, 0]))
def test_counts_and_votes_over_scans(scans, sensor, ignore):
    built = mapper(ROW, scan_counts=True, ignore_label=ignore)
    hits, passes, votes = collections.Counter(), collections.Counter(), collections.defaultdict(list)
    for scan in scans:
        xs = [x for x, _ in scan]
        built.add(along(*xs), Sensors(along(sensor).astype(float)), np.int8([label for _, label in scan]))
        hits.update(set(xs))
        passes.update({cell for x in xs for cell in range(min(x, sensor), max(x, sensor) + 1)} - set(xs))
        for x, label in scan:
            votes[x] += [label] * (label != ignore)
    result = built.finish()
    for x in range(6):
        label = max(sorted(votes[x]), key=votes[x].count, default=0)
        expected = hits[x], passes[x], 2 if hits[x] else int(passes[x] > 0), label
        assert (
            tuple(array[0, 0, x] for array in (result.hits, result.passes, result.state, result.labels))
            == expected
        )
    assert result.meta["scans"] == len(result.sensors) == len(scans)


def test_counts_are_the_sum_of_single_scans():
    grid = voxcli.Grid(0.5, (-20, -20, -3, 20, 20, 3))
    built, states = mapper(grid, scan_counts=True), []
    for shift in np.float32([[0, 0, 0], [25, 3, 1], [-9, -22, -2], [500, 0, 0]]):
        points = STREET[::9, :3] / 4 + shift
        built.add(points, Sensors(shift[None].astype(float)))
        states.append(voxcli.occupancy(points, grid, sensor=shift).state)
    result = built.finish()
    assert np.array_equal(result.hits, np.equal(states, 2).sum(axis=0))
    assert np.array_equal(result.passes, np.equal(states, 1).sum(axis=0))
    assert_same_bits(result.state, np.max(states, axis=0))


def test_memory_does_not_grow_with_the_scans():
    def peak(scans):
        built = mapper(voxcli.Grid(0.5, (-20, -20, -3, 20, 20, 3)))
        tracemalloc.start()
        try:
            for _ in range(scans):
                built.add(STREET[:, :3], ORIGIN, CLASSES)
            return built.finish().labels, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (few_labels, few), (many_labels, many) = peak(4), peak(30)
    assert many < 1.2 * few
    assert_same_bits(many_labels, few_labels)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        (
            voxcli.Grid(0.01, (0, 0, 0, 1e4, 1e4, 100)),
            {"scan_counts": True},
            "1,000,000 x 1,000,000 x 10,000, would take 79.9 PiB",
        ),
        (voxcli.Grid(1, (0, 0, 0, 2**28, 1, 1)), {}, "over 134,217,728 voxels long"),
        (ROW, {"sensor": (1e30, 0, 0)}, "the sensor at 1e\\+30,0,0 is not within"),
        (ROW, {"sensor": (np.nan, 0, 0)}, "give three finite numbers"),
        (ROW, {"sensor": (1, 2)}, "give three finite numbers"),
        (ROW, {"labels": [1, 2]}, "one label per point"),
    ],
)
def test_refusals(grid, options, message):
    with pytest.raises(voxcli.VoxcliError, match=message):
        voxcli.occupancy(along(1), grid, **options)


def test_scans_with_and_without_labels_do_not_mix():
    built = mapper(ROW)
    built.add(along(1), ORIGIN)
    with pytest.raises(voxcli.DataError, match="only some of the scans have labels"):
        built.add(along(1), ORIGIN, np.int32([1]))
