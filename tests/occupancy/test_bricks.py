"""A large grid is kept in bricks, and nobody can tell."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES

import voxcli
from voxcli.operations.occupancy import mapper, patches, window


def in_bricks(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapper, "DENSE_VOXELS", 0)
        patch.setattr(patches, "_MOST_VOXELS", 1 << 15)
        patch.setattr(window, "_MOST_VOXELS", 1 << 17)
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


@given(
    seed=st.integers(0, 999),
    stride=st.sampled_from([0.5, 6, 30]),
    max_range=st.sampled_from([None, 12]),
    box=st.sampled_from([None, (-20, -30, -9, 70, 40, 30)]),
    threads=st.sampled_from([1, 2]),
)
def test_the_window_follows_a_drive_with_stray_points(seed, stride, max_range, box, threads):
    random, poses = np.random.default_rng(seed), np.tile(np.eye(4), (6, 1, 1))
    poses[:, :3, 3] = random.normal(0, stride, (6, 3)).cumsum(0).clip(-60, 60)
    scans = random.normal(0, (7, 5, 2), (6, 300, 3)).astype("f4")
    scans[:, :3] = random.uniform(-60, 60, (6, 3, 3))
    scans[seed % 6, 5 : 5 + seed % 2 * 300] = np.nan
    arguments, options = (list(scans), voxcli.Grid(1, box)), {"poses": poses, "max_range": max_range}
    sparse = in_bricks(*arguments, **options, threads=threads)
    dense = voxcli.occupancy(*arguments, **options, threads=1)
    assert sparse.meta == dense.meta
    assert np.array_equal(sparse.state, dense.state)


def test_scans_in_one_place_share_a_window_whatever_their_stray_points(monkeypatch):
    merged, add = [], window.Bricks.add
    monkeypatch.setattr(
        window.Bricks, "add", lambda self, part, corner: merged.append(part.size) or add(self, part, corner)
    )
    scans = np.random.default_rng(0).uniform(-20, 20, (9, 3000, 3))
    scans[4, 0] = 3000, 2000, 1000
    grid = voxcli.occupancy(list(scans), voxcli.Grid(1), poses=np.tile(np.eye(4), (9, 1, 1)))
    assert sum(size > 1 << 18 for size in merged) == 1 and max(merged) <= 64 << 20
    assert grid.totals()["occupied"] == len(np.unique(np.floor(scans.reshape(-1, 3)), axis=0))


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
