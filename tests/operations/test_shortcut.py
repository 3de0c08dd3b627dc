"""A second array of the same kind skips the driver, and must not notice."""

import numpy as np
import oracle
import pytest
from backends.conftest import backend  # noqa: F401
from steps import reference
from steps.reference import MATRIX
from support import assert_same_bits

import voxcli
from voxcli.options.table import taken_by
from voxcli.request import FIELDS, Request

BOX = (0, 0, 0, 4, 4, 4)
CAMERA = (*reference.CAMERA["Tr_velo_to_cam"], *np.eye(3, 4).ravel(), *reference.CAMERA["P2"])
POINTS = np.random.RandomState(0).uniform(-1, 5, (200, 4)).astype("f4")


@pytest.mark.parametrize("options", [{}, {"max_points": 2, "max_voxels": 9}, {"reduce": "max"}])
def test_the_second_call(backend, monkeypatch, options):  # noqa: F811
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1, BOX), backend=backend, point_map=True, **options)
    first = voxelizer(POINTS)
    monkeypatch.setattr("voxcli.voxelizer.compute", None)
    assert voxelizer(POINTS).meta == first.meta
    result, expected = voxelizer(POINTS[50:]), oracle.voxelize(POINTS[50:], (1, 1, 1), BOX, **options)
    for name, array in result.arrays().items():
        assert_same_bits(array, getattr(expected, name))
    assert result.arrays().keys() == first.arrays().keys()


@pytest.mark.parametrize(
    "other",
    [
        *(POINTS[:0], POINTS + 9, POINTS[::2], POINTS[:, :3], POINTS.astype(">f4"), POINTS.astype("f8") / 3),
        np.ones((60_000, 4), "f4"),
    ],
)
def test_other_arrays_get_what_a_new_voxelizer_gives(other):
    used, new = (voxcli.Voxelizer(voxcli.Grid(1, BOX)) for _ in range(2))
    used(POINTS)
    result, expected = used(other), new(other)
    assert (result.meta, result.warnings) == (expected.meta, expected.warnings)
    assert_same_bits(result.features, expected.features)


def test_a_crowded_float32_sum_is_warned_of():
    points = np.full((60_000, 4), 0.1, "f4")
    assert "--dtype float64" in voxcli.voxelize(points, voxcli.Grid(1, BOX)).warnings[0]
    assert not voxcli.voxelize(points, voxcli.Grid(1, BOX), dtype="float64").warnings


def test_a_kept_request_is_not_taken_for_one_of_another_type():
    voxcli.voxelize(POINTS, voxcli.Grid(1, BOX), max_points=1)
    with pytest.raises(voxcli.UsageError):
        voxcli.voxelize(POINTS, voxcli.Grid(1, BOX), max_points=True)


# A value for each option that `voxelize` takes, with which a plain array gives another result.
EXAMPLES = {
    "dtype": {"dtype": "float64"},
    "mesh": {"mesh": "solid"},
    "model_input": {"model_input": True},
    "camera_rule": {"camera_rule": "OpenPCDet", "camera_view": CAMERA, "image_size": (400, 200)},
    "rows": {"rows": "xyz"},
    "last_cells": {"last_cells": (1, 1, 1)},
    "prepared": {"prepared": "cells"},
    "first_label": {"first_label": True},
    "sample_voxels": {"sample_voxels": 3},
    "reduce": {"reduce": "max"},
    "features": {"features": ("z", "x", "y", "intensity")},
    "stats": {"stats": "count,z:p95"},
    "fill": {"fill": -1, "dense": True},
    "max_points": {"max_points": 1},
    "max_voxels": {"max_voxels": 3},
    "ignore_label": {"ignore_label": 0},
    "mixed_labels": {"mixed_labels": "ignore", "ignore_label": 0},
    "order": {"order": "xyz"},
    "point_map": {"point_map": True},
    "packed": {"packed": True, "max_points": 1},
    "padded": {"padded": False, "max_points": 1},
    "dense": {"dense": True},
    "rounding": {"rounding": "nearest"},
    "coordinates": {"coordinates": "cylindrical"},
    "clamp": {"clamp": True},
    "label_map": {"label_map": {0: 1}},
    "where": {"where": "z>1"},
    "scale": {"scale": {"intensity": 2}},
    "tanh": {"tanh": ("intensity",)},
    "min_range": {"min_range": 3},
    "max_range": {"max_range": 3},
    "drop_box": {"drop_box": (0, 0, 0, 2, 2, 2)},
    "camera_view": {"camera_view": CAMERA, "image_size": (400, 200)},
    "image_size": {"camera_view": CAMERA, "image_size": (200, 200)},
    "transform": {"transform": MATRIX},
    "crop": {"crop": (0, 0, 0, 2, 2, 2)},
    "polar": {"polar": True},
    "shuffle": {"shuffle": 1, "reduce": "first"},
    "poses": {"poses": "auto"},
    "calib": {"calib": "calib.txt"},
    "mount": {"mount": (1, 0, 0)},
    "pose_frame": {"pose_frame": "base_link"},
    "clock": {"clock": "recorded"},
    "max_gap": {"max_gap": 1},
    "deskew": {"deskew": True, "poses": "auto"},
    "no_deskew": {"no_deskew": True},
    "time_field": {"time_field": "intensity"},
    "drop_moving": {"drop_moving": True, "poses": "auto"},
    "sweeps": {"sweeps": 2},
    "ahead": {"ahead": 1},
    "scan": {"scan": 0},
    "frames": {"frames": ":1"},
    "topic": {"topic": "/points"},
    "min_points": {"min_points": 2},
    "tiles": {"tiles": True},
    "no_tiles": {"no_tiles": True},
    "least_bounds": {"least_bounds": (0, 0, 0, 1, 1, 1)},
    "backend": {"backend": "numpy"},
    "device": {"device": "cpu"},
    "threads": {"threads": 1},
}


@pytest.mark.parametrize("name", [name for name in FIELDS if name in taken_by("voxelize")])
def test_a_first_and_a_second_call_equal_the_long_way(name):
    def new_voxelizer():
        made = voxcli.Voxelizer.__new__(voxcli.Voxelizer)
        made.__setstate__(
            Request(voxcli.Grid(1, BOX), **EXAMPLES[name])
        )  # the only door for a model's options
        return made

    def outcome(voxelizer, points):
        try:
            result = voxelizer(points)
        except voxcli.VoxcliError as error:
            return str(error)
        return result.meta, result.warnings, {key: array.tobytes() for key, array in result.arrays().items()}

    used = new_voxelizer()
    for points in (POINTS, POINTS[50:]):
        as_cloud = voxcli.Cloud(dict(zip(("x", "y", "z", "intensity"), points.T, strict=True)))
        assert outcome(used, points) == outcome(new_voxelizer(), as_cloud)


def test_labels_by_name_are_voted_on_in_every_call():
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1, BOX), labels="intensity")
    for label in (3, 4):
        assert voxelizer(np.float32([[1, 1, 1, label]])).labels.tolist() == [label]


def test_a_fitted_grid_is_fitted_in_every_call():
    voxelizer = voxcli.Voxelizer(voxcli.Grid(1))
    for points in (np.float32([[0, 0, 0], [1, 1, 1]]), np.float32([[0, 0, 0], [9, 9, 9]])):
        assert voxelizer(points).counts.tolist() == [1, 1]
