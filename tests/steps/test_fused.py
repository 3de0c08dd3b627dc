"""The native pass over a scan gives what the steps give one by one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from steps import reference
from support import assert_same_bits

import voxcli
from voxcli import backends
from voxcli.cloud import as_cloud
from voxcli.operations.voxelize.memory import voxelize_chunks
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.camera_view import read_camera
from voxcli.support.motion import IDENTITY
from voxcli.support.timing import Timer

pytest.importorskip("_voxcli_kernels")
matrices = st.sampled_from([tuple(map(float, reference.MATRIX)), IDENTITY])
STEPS = {
    "min_range": st.sampled_from([0.0, 2.0]),
    "max_range": st.sampled_from([5.0, 6.5]),
    "drop_box": st.just((-1.0, -2.0, -np.inf, 3.0, 2.1, np.inf)),
    "transform": matrices,
    "crop": st.just((-4.0, -4.25, -np.inf, 4.0, 5.0, 1.0)),
    "shuffle": st.just(1),
    "features": st.sampled_from([("x", "y", "z"), ("intensity",), ("x", "y", "z", "intensity")]),
    "dtype": st.sampled_from(["float32", "float64"]),
    "point_map": st.just(True),
}
OWN = {"pose": matrices, "sweep_pose": matrices}


@settings(max_examples=200)
@given(st.data())
def test_it_equals_the_steps(tmp_path_factory, data):
    options = data.draw(st.fixed_dictionaries({}, optional=STEPS)) or {"min_range": 1.0}
    if rule := data.draw(st.sampled_from([None, None, "plain", "OpenPCDet", "MMDetection3D"])):
        (path := tmp_path_factory.getbasetemp() / "calib.txt").write_text(reference.CALIBRATION)
        options.update(camera_view=read_camera(str(path)), image_size=(400, 200))
        options.update(camera_rule=None if rule == "plain" else rule)
    random, chunks, timed = np.random.RandomState(data.draw(st.integers(0, 99))), [], data.draw(st.booleans())
    for _ in range(data.draw(st.integers(1, 3))):
        shape = data.draw(st.sampled_from([0, 1, 7, 300, 1100])), 4
        points = np.where(random.rand(*shape) < 0.7, random.randint(-24, 24, shape) / 4, random.randn(*shape))
        odd = random.choice([np.nan, np.inf, -np.inf, -0.0, 1e30], shape)
        points = np.where(random.rand(*shape) < 0.01, odd, points).astype("f4")
        own = data.draw(st.fixed_dictionaries({}, optional=OWN)) | ({"time_lag": 0.1} if timed else {})
        chunks.append(Chunk(as_cloud(points), random.randint(0, 4, shape[0]), options=own))
    box = data.draw(st.sampled_from([None, (-6, -6, -6, 6, 6, 6)]))
    request = Request(voxcli.Grid(1, box)).replace(**options)

    def outcome(name):
        try:
            result = voxelize_chunks(chunks, request, backends.shared(name), Timer())
        except voxcli.VoxcliError as error:
            return str(error), {}
        return (result.meta, result.warnings), result.arrays()

    (facts, arrays), (expected_facts, expected) = outcome("cpu"), outcome("numpy")
    assert facts == expected_facts and arrays.keys() == expected.keys()
    for name, array in expected.items():
        assert_same_bits(arrays[name], array)


def test_plain_scans_take_it(monkeypatch):
    monkeypatch.setattr("voxcli.steps.step_by_step", None)
    result = voxcli.voxelize(
        np.array([[1, 0, 0], [3, 0, 0]], "f4"), voxcli.Grid(1), min_range=2, backend="cpu"
    )
    assert result.features.tolist() == [[3, 0, 0]]
