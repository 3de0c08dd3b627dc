import functools
import shutil

import numpy as np
import pytest
from octomap_peer import HEADER, OctoMap, agreement
from support import SAMPLES

import voxcli

_CAN_BUILD = HEADER.exists() and shutil.which("g++")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not _CAN_BUILD, reason="needs g++ and liboctomap-dev")]


@pytest.fixture(scope="module")
def octomap(tmp_path_factory):
    return OctoMap(tmp_path_factory.mktemp("octomap"))


def check(octomap, points, sensor, box, **limit):
    ours = voxcli.occupancy(points, voxcli.Grid(0.2, box), sensor=sensor, **limit).state
    tree = octomap.insert(octomap.scan(points), sensor, 0.2, **limit)
    theirs = octomap.states(tree, box[:3], ours.shape[::-1])
    assert np.count_nonzero(theirs) > 50_000
    assert agreement(ours, theirs) >= 0.999


def test_a_real_scan(octomap, data):
    points = np.fromfile(data / "semantickitti/sequences/00/velodyne/000000.bin", np.float32).reshape(-1, 4)
    check(octomap, points, (0, 0, 0), (-51.2, -51.2, -4, 51.2, 51.2, 4))


@pytest.mark.parametrize("in_bricks", [False, True])
@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_a_far_beam_frees_the_space_up_to_the_range(octomap, data, monkeypatch, in_bricks, backend):
    monkeypatch.setattr("voxcli.operations.occupancy.mapper.DENSE_VOXELS", 0 if in_bricks else 1 << 40)
    monkeypatch.setattr(voxcli, "occupancy", functools.partial(voxcli.occupancy, backend=backend))
    points = np.fromfile(data / "lidar/kitti_000001.bin", np.float32).reshape(-1, 4)[::3, :3]
    sensor = np.float32([0.0304, -0.0713, 0.0125])
    check(octomap, points + sensor, sensor, (-12, -12, -4, 12, 12, 4), max_range=10)


def test_a_sensor_outside_the_box(octomap):
    # The street is in whole millimetres. On a border, the two libraries round a point to different cells.
    sensor = np.float32([0.0304, -0.0713, 0.0125])
    points = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)[:, :3] + sensor
    check(octomap, points, sensor, (2, -10, -2, 30, 10, 2))


@pytest.mark.parametrize("in_bricks", [False, True])
@pytest.mark.parametrize(
    "box", [(-20, -12.4, -3, 20.2, 9, 2.2), (6540, -6553.6, 0, 6553.6, -6540, 2), (90, 90, 90, 91, 91, 91)]
)
def test_it_reads_our_tree_and_would_write_the_same(octomap, tmp_path, monkeypatch, box, in_bricks):
    monkeypatch.setattr("voxcli.operations.occupancy.mapper.DENSE_VOXELS", 0 if in_bricks else 1 << 40)
    sensor = np.array((6545, -6545, 1.7) if box[0] > 100 else (0, 0, 0))
    points = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)[:, :3] + sensor
    grid = voxcli.occupancy(points, voxcli.Grid(0.2, box), sensor=tuple(sensor))
    voxcli.save(grid, tmp_path / "ours.bt")
    octomap.write(tree := octomap.read(tmp_path / "ours.bt"), tmp_path / "theirs.bt")
    assert np.array_equal(octomap.states(tree, box[:3], grid.lattice.shape), grid.state)
    ours, theirs = (
        (tmp_path / name).read_bytes().split(b"id OcTree")[1] for name in ("ours.bt", "theirs.bt")
    )
    assert ours == theirs


def test_it_reads_a_tree_with_large_leaves(octomap, tmp_path):
    solid = np.indices((64, 64, 70)).reshape(3, -1).T + 0.5
    voxcli.save(voxcli.occupancy(solid, voxcli.Grid(1), no_beams=True), path := tmp_path / "a.bt")
    state = octomap.states(octomap.read(path), (-1, -1, -1), (66, 66, 72))
    assert np.array_equal(state, np.pad(np.full((70, 64, 64), 2), 1))
    assert path.stat().st_size < 1000


def test_info_reads_its_tree(octomap, cli):
    points = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
    octomap.write(tree := octomap.insert(octomap.scan(points), (0, 0, 0), 0.25, max_range=20), "a.bt")
    states, facts = octomap.states(tree, (-21, -21, -21), (168,) * 3), cli("info", "a.bt", "--json").json
    assert (facts["free"], facts["occupied"]) == ((states == 1).sum(), (states == 2).sum())
    assert facts["bounds"]["min"] == (np.argwhere(states).min(0)[::-1] * 0.25 - 21).tolist()
