"""Every step gives the same points on every route and backend."""

import collections
import json
import os
from pathlib import Path

import numpy as np
import oracle
import pytest
from backends.conftest import backend  # noqa: F401
from batches import counts
from steps import reference
from support import assert_same_bits

import voxcli
from voxcli.options.table import STEPS
from voxcli.view.scene import Look
from voxcli.view.source import Opener
from voxcli.view.subjects import Subject

CASES = {
    "label_map": {"label_map": "map.json"},
    "where": {"where": "intensity>0.25"},
    "scale": {"scale": {"intensity": 0.5}},
    "min_range": {"min_range": 5},
    "max_range": {"max_range": 5},
    "drop_box": {"drop_box": (-1, -2, -np.inf, 3, 2, np.inf)},
    "camera_view": {"camera_view": "calib.txt", "image_size": (400, 200)},
    "transform": {"transform": "matrix.txt"},
    "shuffle": {"shuffle": 3},
}
CASES["all"] = {name: value for case in CASES.values() for name, value in case.items()}
CASES["all"].update(min_range=2, max_range=7)
each_step = pytest.mark.parametrize("case", CASES)

BOX = (-6, -6, -2, 6, 6, 2)
GRID = ("--voxel-size", 2, "--range", ",".join(map(str, BOX)))
# Quarters: many lie on a step's border, and the sums of those that are not moved are exact in any order.
POINTS = (np.random.RandomState(0).randint([-28, -28, -9, 0], [28, 28, 9, 4], (600, 4)) / 4).astype("f4")
POINTS[:3, :3] = [3, 4, 0], [3, 0, 0], [np.nan, 0, 0]
LABELS = np.random.RandomState(1).randint(0, 3, len(POINTS)).astype(np.uint8)


@pytest.fixture(autouse=True)
def files(cli):
    np.save("scan.npy", POINTS)
    LABELS.astype("<u4").tofile("scan.label")
    Path("map.json").write_text(json.dumps({"0": 7, "1": 7, "2": 300}))
    Path("calib.txt").write_text(reference.CALIBRATION)
    np.savetxt("matrix.txt", np.reshape([*reference.MATRIX, 0, 0, 0, 1], (4, 4)))


def flags(case, but=()):
    def typed(value):
        if isinstance(value, dict):
            return ",".join(f"{name}={one}" for name, one in value.items())
        return ",".join(map(str, value)) if isinstance(value, tuple) else value

    return [
        f"--{name.replace('_', '-')}={typed(value)}" for name, value in CASES[case].items() if name not in but
    ]


def without_shuffle(case):
    return {name: value for name, value in CASES[case].items() if name != "shuffle"}


def assert_right(result, options):
    rows, points, labels, causes = reference.prepared(POINTS, LABELS, options)
    expected = oracle.voxelize(points.astype("f4"), (2, 2, 2), BOX, reduce="last")
    point_map = np.full(len(POINTS), -1, np.int32)
    point_map[rows] = expected.point_to_voxel
    assert len(expected.counts) > 3
    assert_same_bits(result.coords, expected.coords)
    assert_same_bits(result.features, expected.features)
    assert_same_bits(result.point_to_voxel, point_map)
    votes = [np.bincount(labels[expected.point_to_voxel == row]).argmax() for row in range(len(result))]
    assert result.labels.tolist() == votes
    assert result.meta["dropped"] == expected.dropped | collections.Counter(filter(None, causes))


def test_no_step_is_left_out():
    assert {step.name for step in STEPS if step.help} == CASES.keys() - {"all"}


@each_step
@pytest.mark.parametrize("kind", ["array", "tensor"])
def test_python(backend, case, kind):  # noqa: F811
    wrap = np.asarray if kind == "array" else pytest.importorskip("torch").from_numpy
    voxelizer = voxcli.Voxelizer(
        voxcli.Grid(2, BOX), reduce="last", point_map=True, backend=backend, **CASES[case]
    )
    assert_right(voxelizer(wrap(POINTS), labels=wrap(LABELS)), CASES[case])


@each_step
def test_a_file_and_a_stream(every_strategy, case):
    asked = (
        *GRID,
        "--reduce",
        "last",
        "--point-map",
        "--labels",
        "scan.label",
        *flags(case, but=["shuffle"]),
    )
    every_strategy("voxelize", "scan.npy", *asked)
    assert_right(voxcli.load("out/a.npz"), without_shuffle(case))


@each_step
def test_downsampling_a_file_a_stream_and_an_array(every_strategy, case):
    options = without_shuffle(case)
    asked = (*GRID, "--keep", "first", "--source-rows", "--labels", "scan.label", "--rule", "label=first")
    every_strategy("downsample", "scan.npy", *asked, *flags(case, but=["shuffle"]), output="a.csv")
    rows, points, labels, _ = reference.prepared(POINTS, LABELS, options)
    own = oracle.voxelize(points.astype("f4"), (2, 2, 2), BOX).point_to_voxel.tolist()
    firsts = [own.index(row) for row in range(max(own) + 1)]
    written = np.loadtxt("out/a.csv", delimiter=",", skiprows=1)
    assert written.tolist() == np.column_stack([points, labels])[firsts].tolist()
    assert np.load("out/a.source_rows.npy").tolist() == rows[firsts].tolist()
    cloud = voxcli.Cloud({**voxcli.read("scan.npy").fields, "label": LABELS})
    done = voxcli.downsample(
        cloud, voxcli.Grid(2, BOX), keep="first", labels="label", rules={"label": "first"}, **options
    )
    assert np.column_stack([done.cloud[name] for name in done.cloud.names]).tolist() == written.tolist()


@each_step
def test_a_toml_file_and_the_view(case):
    lines = (flag[2:].split("=", 1) for flag in flags(case))
    Path("job.toml").write_text("".join(f"{key} = '{value}'\n" for key, value in lines))
    given = {"voxel_size": 2, "range": BOX, "config": "job.toml", "labels": "scan.label"}
    scene = Opener(given).scene(Subject("scan.npy", "cloud"), Look())
    causes = reference.prepared(POINTS, LABELS, CASES[case])[3]
    for name in set(filter(None, causes)):
        lost = [
            point[:3]
            for point, cause in zip(POINTS, causes, strict=True)
            if cause == name and point[0] == point[0]
        ]
        moved = [reference.apply(reference.MATRIX, point) for point in lost] if case == "all" else lost
        assert scene.points[name].tolist() == np.array(moved).tolist()
    assert scene.shown.meta.keys() >= CASES[case].keys()
    assert len(scene.points["kept"]) == scene.shown.counts.sum()


@each_step
@pytest.mark.slow
def test_a_batch_and_a_survey(cli, case):
    ran = cli(
        "batch", "scan.npy", "-o", "out", *GRID, "--reduce", "last", "--point-map", *flags(case), "--json"
    )
    assert counts(ran) == (1, 0, 0)
    assert_right(result := voxcli.load("out/scan.npz"), CASES[case])
    surveyed = cli("survey", "scan.npy", *GRID, "--labels", "scan.label", *flags(case), "--json").json
    assert surveyed["grids"][0]["dropped"] == result.meta["dropped"]


def test_a_changed_side_file_redoes_a_batch(cli):
    command = ("batch", "scan.npy", "-o", "out", *GRID, *flags("all"), "--json")
    assert [counts(cli(*command)) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    for name in ("calib.txt", "scan.label"):
        os.utime(name, (1, 1))
        assert counts(cli(*command)) == (1, 0, 0)
    Path("map.json").write_text("{0: 5, 1: 5, 2: 5}")
    assert counts(cli(*command)) == (1, 0, 0)
    assert set(voxcli.load("out/scan.npz").labels) == {5}
