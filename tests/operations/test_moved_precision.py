"""The precision of points that a pose or a transform has moved."""

import numpy as np
import pytest
from support import assert_same_bits

import voxcli

POINTS = np.random.default_rng(0).uniform(-40, 40, (500, 4)).astype(np.float32)
CYLINDER = ("--coordinates", "cylindrical", "--voxel-size", "0.5,0.05,0.5")


def shift(x):
    return "--transform", f"1,0,0,{x},0,1,0,0,0,0,1,0"


@pytest.mark.parametrize("keep", ["first", "centroid"])
def test_a_pcd_gets_the_floats_that_were_asked_for(cli, every_strategy, keep):
    pypcd4 = pytest.importorskip("pypcd4")
    POINTS.tofile("a.bin")
    command = ("downsample", "a.bin", "--columns", 4, "--voxel-size", 0.5, "--keep", keep, *shift(30_000.1))
    assert "keep their type" in cli(*command, "-o", "doubles.pcd").err
    assert every_strategy(*command, "--dtype", "float32", output="a.pcd").err.count("keep their type") == 0
    written = pypcd4.PointCloud.from_path("out/a.pcd").pc_data["x"]
    assert_same_bits(
        np.sort(written), np.sort((POINTS[:, 0].astype(np.float64) + 30_000.1).astype(np.float32))
    )


@pytest.mark.parametrize(("x", "dtype"), [(0, "float32"), (1.1, "float32"), (500_000.1, "float64")])
def test_a_fitted_cylindrical_grid_follows_the_rule_for_precision(every_strategy, x, dtype):
    POINTS.tofile("a.bin")
    moved = POINTS.astype(np.float64)
    moved[:, 0] += x
    np.save("moved.npy", moved.astype(dtype))
    every_strategy("voxelize", "moved.npy", *CYLINDER, "--dtype", dtype)
    expected = voxcli.load("out/a.npz")
    report = every_strategy("voxelize", "a.bin", "--columns", 4, *CYLINDER, *shift(x)).json
    result = voxcli.load("out/a.npz")
    assert (report["dtype"], report["points_kept"], result.meta["grid"]) == (
        dtype,
        500,
        expected.meta["grid"],
    )
    assert_same_bits(result.coords, expected.coords)
    assert_same_bits(result.features, expected.features)
    thinned = every_strategy("downsample", "a.bin", "--columns", 4, *CYLINDER, *shift(x), output="a.ply").json
    assert (thinned["dtype"], thinned["voxels"]) == (dtype, len(expected.coords))
