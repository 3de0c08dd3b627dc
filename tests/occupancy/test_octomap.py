import shutil

import numpy as np
import pytest
from octomap_peer import HEADER, OctoMap, agreement
from support import SAMPLES

import voxcli

pytestmark = pytest.mark.skipif(
    not (HEADER.exists() and shutil.which("g++")), reason="needs g++ and liboctomap-dev"
)


@pytest.fixture(scope="module")
def octomap(tmp_path_factory):
    return OctoMap(tmp_path_factory.mktemp("octomap"))


def check(octomap, points, sensor, box):
    ours = voxcli.occupancy(points, voxcli.Grid(0.2, box), sensor=sensor).state
    theirs = octomap.states(octomap.insert(octomap.scan(points), sensor, 0.2), box[:3], ours.shape[::-1])
    assert np.count_nonzero(theirs) > 50_000
    assert agreement(ours, theirs) >= 0.999


def test_a_real_scan(octomap, data):
    points = np.fromfile(data / "semantickitti/sequences/00/velodyne/000000.bin", np.float32).reshape(-1, 4)
    check(octomap, points, (0, 0, 0), (-51.2, -51.2, -4, 51.2, 51.2, 4))


def test_a_sensor_outside_the_box(octomap):
    # The street is in whole millimetres. On a border, the two libraries round a point to different cells.
    sensor = np.float32([0.0304, -0.0713, 0.0125])
    points = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)[:, :3] + sensor
    check(octomap, points, sensor, (2, -10, -2, 30, 10, 2))
