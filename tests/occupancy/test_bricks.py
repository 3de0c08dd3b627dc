"""A large grid is kept in bricks, and nobody can tell."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES

import voxcli
from voxcli.operations.occupancy import mapper, patches


def in_bricks(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapper, "DENSE_VOXELS", 0)
        patch.setattr(patches, "_MOST_VOXELS", 1 << 15)
        return voxcli.occupancy(*arguments, **options)


@given(
    seed=st.integers(0, 99),
    corner=st.tuples(*[st.integers(-40, 5)] * 3),
    size=st.sampled_from([0.3, 1, (0.5, 1, 2)]),
    on_borders=st.booleans(),
    no_beams=st.booleans(),
)
def test_random_beams(seed, corner, size, on_borders, no_beams):
    points = np.random.RandomState(seed).normal(0, 25, (60, 3)).round(0 if on_borders else 4)
    points[1, seed % 3] = (np.nan, np.inf, 1e30)[seed % 3]
    grid = voxcli.Grid(size, (*corner, *np.add(corner, (60, 42, 30))))
    options = {"no_beams": True} if no_beams else {"sensor": tuple(points[0] / 2)}
    sparse, dense = in_bricks(points, grid, **options), voxcli.occupancy(points, grid, **options)
    assert (sparse.totals(), sparse.meta) == (dense.totals(), dense.meta)
    assert all(np.array_equal(sparse.cells(free), dense.cells(free)) for free in (False, True))
    assert np.array_equal(sparse.state, dense.state)


def test_a_labelled_drive_is_saved_and_pickled_alike(tmp_path):
    arguments = SAMPLES / "drive", voxcli.Grid(0.5)
    sparse, dense = (make(*arguments, poses="auto", max_range=25) for make in (in_bricks, voxcli.occupancy))
    voxcli.save(sparse, tmp_path / "a.npz")
    stored, unpickled = np.load(tmp_path / "a.npz"), pickle.loads(pickle.dumps(sparse))
    for name in ("state", "labels", "sensors"):
        assert np.array_equal(stored[name], getattr(dense, name))
        assert np.array_equal(getattr(unpickled, name), getattr(dense, name))
    assert (tmp_path / "a.npz").stat().st_size < (dense.state.nbytes + dense.labels.nbytes) / 8


def test_memory_follows_what_was_seen(tmp_path):
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[1, :3, 3] = 3000
    points = np.random.RandomState(0).normal(0, 3, (500, 3))
    scans = [voxcli.downsample(points, 0.01, transform=pose).cloud for pose in poses]
    tracemalloc.start()
    grid = voxcli.occupancy(scans, voxcli.Grid(0.2))
    voxcli.save(grid, tmp_path / "a.bt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and grid.totals()["unknown"] > 3e12
    for whole in (lambda: grid.state, lambda: voxcli.save(grid, tmp_path / "a.npz")):
        with pytest.raises(voxcli.VoxcliError, match=r"would take .* \.bt"):
            whole()
