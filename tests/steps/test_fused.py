"""The native pass over a scan gives what the steps give one by one."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from steps import reference
from support import assert_same_bits

import voxcli
from voxcli import backends
from voxcli.cloud import Cloud, Columns, Sensors, as_cloud
from voxcli.operations.voxelize.assembly import voxelize_chunks
from voxcli.options import table
from voxcli.request import Request
from voxcli.steps import applying, fused
from voxcli.steps.base import Chunk, ScanOptions
from voxcli.steps.camera_view import read_camera
from voxcli.steps.compiling import steps_of
from voxcli.steps.skew import Motion, PointClock, Skew
from voxcli.support.motion import IDENTITY
from voxcli.support.timing import Timer

pytest.importorskip("_voxcli_kernels")
matrices = st.sampled_from([tuple(map(float, reference.MATRIX)), IDENTITY])
DRAWN = {
    "min_range": st.sampled_from([0.0, 2.0]),
    "max_range": st.sampled_from([5.0, 6.5]),
    "drop_box": st.just((-1.0, -2.0, -np.inf, 3.0, 2.1, np.inf)),
    "transform": matrices,
    "crop": st.just((-4.0, -4.25, -np.inf, 4.0, 5.0, 1.0)),
    "where": st.sampled_from(["intensity>0", "z<1 or label==2"]),
    "scale": st.sampled_from([{"intensity": 1 / 255}, {"y": -0.7, "z": 1e10}]),
    "tanh": st.just(("intensity",)),
    "shuffle": st.just(1),
    "features": st.sampled_from([("x", "y", "z"), ("intensity",), ("x", "y", "z", "intensity")]),
    "dtype": st.sampled_from(["float32", "float64"]),
    "point_map": st.just(True),
}
OWN = {"pose": matrices, "sweep_pose": matrices}


@settings(max_examples=200)
@given(st.data())
def test_it_equals_the_steps(tmp_path_factory, data):
    options = data.draw(st.fixed_dictionaries({}, optional=DRAWN)) or {"min_range": 1.0}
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
    if data.draw(st.booleans()):
        chunks = list(map(as_dict, chunks))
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
    monkeypatch.setattr("voxcli.steps.applying.step_by_step", None)
    result = voxcli.voxelize(
        np.array([[1, 0, 0], [3, 0, 0]], "f4"), voxcli.Grid(1), min_range=2, backend="cpu"
    )
    assert result.features.tolist() == [[3, 0, 0]]


MATRIX = tuple(map(float, reference.MATRIX))
CAMERA = tuple(
    map(
        float,
        (
            *reference.CAMERA["Tr_velo_to_cam"],
            *np.c_[np.reshape(reference.CAMERA["R0_rect"], (3, 3)), np.zeros(3)].ravel(),
            *reference.CAMERA["P2"],
        ),
    )
)
# Options under which each step changes the points of `scan`.
_DRIVING = Motion(0, np.array([-1.0, 1]), np.array([[1.0, 0, 0, 0, x, 0, 0] for x in (-9, 9)]), (-1, 1))
EXAMPLES = {
    "moving": {"moving": np.arange(300) % 3 == 0},
    "skew": {"skew": Skew(_DRIVING, PointClock("intensity", 100, False), tuple(np.eye(3, 4).ravel()))},
    "withheld": {"withheld": "intensity"},
    "missed_returns": {"missed_returns": True},
    "label_map": {"label_map": {0: 5, 1: 6, 2: 7}},
    "where": {"where": "intensity>0"},
    "scale": {"scale": {"intensity": 0.5}},
    "tanh": {"tanh": ("intensity",)},
    "min_range": {"min_range": 4.0},
    "max_range": {"max_range": 5.0},
    "drop_box": {"drop_box": (-3, -3, -3, 3, 4, 5)},
    "camera_view": {"camera_view": CAMERA, "image_size": (400, 200)},
    "pose": {"pose": MATRIX},
    "sweep_pose": {"sweep_pose": MATRIX},
    "time_lag": {"time_lag": 0.25},
    "transform": {"transform": MATRIX},
    "crop": {"crop": (-4.0, -4.25, -np.inf, 4.0, 5.0, 1.0)},
    "polar": {"polar": True},
    "shuffle": {"shuffle": 1},
}
NOT_NATIVE = {"moving", "skew", "withheld", "polar"}
BESIDE_THE_PASS = {"label_map", "tanh", "shuffle"}
NAMES = ("x", "y", "z", "intensity")
CUT_SHORT = (voxcli.DataWarning("cut-bag", "it is cut short"),)


def scan(names=NAMES, dtype="f4", options=None, wrap=np.asarray, **about):
    random = np.random.RandomState(0)
    points = wrap(random.uniform(-6, 6, (300, len(names))).astype(dtype))
    points[7, :3] = 0
    about.setdefault("sensors", Sensors(np.array([[0.5, -1, 0.25]])))
    return Chunk(Cloud(Columns(points, names), **about), random.randint(0, 3, 300), options=options or {})


def request_with(**options):
    # The steps that have no flag get their values from the library, which does not check them.
    checked = {name: value for name, value in options.items() if table.OPTIONS[name].is_public}
    unchecked = {name: value for name, value in options.items() if name not in checked}
    return Request(voxcli.Grid(1), **checked).replace(**unchecked)


def contents(selection):
    cloud, labels, rows, points, dropped, *_ = selection
    positions, which = cloud.sensors
    return {
        "fields": [(name, cloud[name].dtype, cloud[name].tobytes()) for name in cloud.names],
        "labels": None if labels is None else (labels.dtype, labels.tolist()),
        "rows": list(range(points)) if rows is None else rows.tolist(),
        "sensors": (positions if which is None else positions[which]).tolist(),
        "rest": (points, dropped, cloud.warnings, cloud.default_features),
    }


def steps_for(chunks, request):
    return [steps_of(request, chunk.options) for chunk in chunks]


def native_pass(chunks, request, backend="cpu", **keywords):
    return fused.in_one_pass(
        chunks, steps_for(chunks, request), request, backends.shared(backend), **keywords
    )


def one_by_one(chunks, request):
    return applying.step_by_step(chunks, steps_for(chunks, request))


@pytest.mark.parametrize("companion", [{}, {"max_range": 8.0}, {"transform": MATRIX[4:] + MATRIX[:4]}])
@pytest.mark.parametrize(
    ("name", "per_scan"),
    [
        *((step.name, False) for step in table.STEPS),
        *((name, True) for name in ScanOptions.__annotations__ if name != "image_size"),
    ],
)
def test_every_step_is_followed_or_turns_the_pass_off(name, companion, per_scan):
    own = EXAMPLES[name] if per_scan else {}
    without = request_with(**companion)
    request = without if per_scan else request_with(**companion | EXAMPLES[name])
    chunks = [scan(options=own), scan(options=own, sensors=Sensors(np.ones((1, 3))))]
    expected, actual = contents(one_by_one(chunks, request)), native_pass(chunks, request)

    if name != "shuffle":  # which the caller does afterwards
        stepless = [chunk._replace(options={}) for chunk in chunks]
        assert expected != contents(one_by_one(stepless, without)), "the example changes nothing"
    if name in NOT_NATIVE or (name in BESIDE_THE_PASS and not companion):
        assert actual is None
    else:
        assert contents(actual) == expected


def as_dict(chunk):
    return chunk._replace(cloud=dataclasses.replace(chunk.cloud, fields=dict(chunk.cloud.fields)))


def with_ring(chunk):
    return chunk.with_fields({"ring": np.arange(300, dtype="u2") % 3})


LABEL_MAP = EXAMPLES["label_map"]
# Each case has exactly one thing that the pass cannot do. The chunks, and options beside a native step.
LEFT_TO_THE_STEPS = {
    "another step in a later scan": ([scan(), scan(options={"withheld": "intensity"})], {}),
    "coordinates in another order": ([scan(("y", "x", "z"))], {}),
    "a stored time lag": ([scan((*NAMES, "time_lag"), options={"time_lag": 0.5})], {}),
    "normals": ([scan(("x", "y", "z", "nx", "ny", "nz"))], {}),
    "quaternions": ([scan(("x", "y", "z", "qw", "qx", "qy", "qz"))], {}),
    "separate fields in only some scans": ([scan(), as_dict(scan())], {}),
    "a subclass of arrays": ([scan(), scan(wrap=np.ma.array)], {}),
    "float64": ([scan(), scan(dtype="f8")], {}),
    "other fields in a later scan": ([scan(), scan(("x", "y", "z", "ring"))], {}),
    "a warning in a later scan": ([scan(), scan(notices=CUT_SHORT)], {}),
    "a time lag for only some scans": ([scan(), scan(options={"time_lag": 0.5})], {}),
    "several sensors": ([scan(), scan(sensors=Sensors(np.eye(3), np.arange(300) % 3))], {}),
    "default features": ([scan(default_features=NAMES[:3], options={"time_lag": 0.5})], {}),
    "a label field in only some scans": ([scan(), scan()._replace(label_field="intensity")], {}),
    "separate fields of float64": ([as_dict(scan(dtype="f8"))], {}),
}


@pytest.mark.parametrize(("chunks", "options"), LEFT_TO_THE_STEPS.values(), ids=LEFT_TO_THE_STEPS)
def test_what_the_pass_leaves_to_the_steps(chunks, options):
    assert native_pass(chunks, request_with(transform=MATRIX, **options)) is None


STILL_NATIVE = {
    "a model's test set, which has no labels": (
        [scan()._replace(labels=None)],
        {**LABEL_MAP, "model_input": True},
    ),
    "no labels and no map": ([scan()._replace(labels=None)], {}),
    "a label field and no map": ([scan()._replace(label_field="intensity")], {}),
    "a label field to rename": ([with_ring(scan())._replace(label_field="ring")] * 2, LABEL_MAP),
    "separate fields": (
        [with_ring(scan(options={"time_lag": 0.5}))] * 2,
        {"transform": MATRIX, "scale": {"ring": 0.1}},
    ),
    "default features and no time lag": ([scan(default_features=NAMES[:3])], {}),
    "scaled coordinates": ([scan()], {"scale": {"X": 1.1, "intensity": 1 / 3}, "where": "x<4 and label!=1"}),
    "a table with gaps": ([scan(wrap=lambda points: np.tile(points, 2)[:, :4])], {"scale": {"z": -0.3}}),
    "many plain fields": ([scan((*NAMES, "red", "green", "blue"))], {}),
    "the same warning in each scan": ([scan(notices=CUT_SHORT)] * 2, {}),
    "a scan that the camera has cropped already": (
        [scan(options={"camera_view": None})],
        {"camera_view": "auto"},
    ),
    "an identity pose and -0.0": ([scan(wrap=lambda points: points * 0, options={"pose": IDENTITY})], {}),
}


@pytest.mark.parametrize(("chunks", "options"), STILL_NATIVE.values(), ids=STILL_NATIVE)
def test_what_the_pass_still_does(chunks, options):
    request = request_with(max_range=8.0, **options)
    assert contents(native_pass(chunks, request)) == contents(one_by_one(chunks, request))


def test_a_backend_with_no_kernels_has_no_pass():
    assert native_pass([scan()], request_with(min_range=2.0), "numpy") is None


@pytest.mark.parametrize(("limit", "taken"), [(600, True), (599, False)])
def test_the_pass_numbers_no_more_rows_than_the_limit(monkeypatch, limit, taken):
    monkeypatch.setattr(fused, "MAX_POINTS", limit)
    assert (native_pass([scan(), scan()], request_with(min_range=2.0)) is not None) == taken


@pytest.mark.parametrize(
    ("features", "dtype", "names"),
    [
        (("x", "y", "z", "ring", "ring"), "float32", ("x", "y", "z", "ring")),
        (("x", "y", "z"), None, (*NAMES, "ring")),
        (("ring", "y", "z"), "float32", (*NAMES, "ring")),
        (("x", "y", "z", "Ring"), "float32", (*NAMES, "ring")),  # only `Cloud` knows other spellings
    ],
)
def test_fields_are_left_out_only_where_that_is_safe(features, dtype, names):
    chunk, request = scan((*NAMES, "ring")), request_with(min_range=0.0).replace(features=features)
    cloud = native_pass([chunk], request, dtype=dtype).cloud
    assert cloud.names == names
    for name in names:
        assert_same_bits(cloud[name], chunk.cloud[name])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_several_boxes_add_up(count):
    boxes = [(low, -4.0, -5.0, low + 3, 4.5, 5.5) for low in (-5.0, -3.5, 4.0, 0.0, 0.5)][:count]
    chunk, request = scan(), request_with().replace(drop_box=sum(boxes, ()))
    outside = [
        row
        for row, point in enumerate(chunk.cloud.fields.array.tolist())
        if not any(all(box[axis] < point[axis] < box[axis + 3] for axis in range(3)) for box in boxes)
    ]
    selection = native_pass([chunk], request)
    assert selection.rows.tolist() == outside
    assert selection.dropped.drop_box == 300 - len(outside)


def test_a_downsampled_cloud_keeps_its_moved_sensor():
    points = np.float32([[1, 0, 0], [3, 0, 0]])
    result = voxcli.downsample(points, 1, transform=reference.MATRIX, backend="cpu")
    assert result.cloud.sensors.positions.tolist() == [reference.MATRIX[3::4]]


@pytest.mark.parametrize(
    ("options", "dtype"), [({"min_range": 2.0}, None), ({"transform": MATRIX}, "float64")]
)
def test_the_result_is_one_table_where_its_fields_may_share_a_type(options, dtype):
    # A backend reads such a table in place, while separate fields would be copied once more.
    assert isinstance(native_pass([scan()], request_with(**options), dtype=dtype).cloud.fields, Columns)
