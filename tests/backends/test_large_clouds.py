"""The cpu backend's buckets and threads, which only large clouds reach, against the reference."""

import functools
import threading

import numpy as np
import pytest
from support import SAMPLES, assert_same_bits

import voxcli

native = pytest.importorskip("_voxcli_kernels", reason="the native kernels are not built")

POINTS = 800_000


@functools.cache
def cloud(kind):
    random = np.random.RandomState(0)
    points = random.rand(POINTS, 4).astype(np.float32)
    if kind == "walk":
        points[:, :3] = np.cumsum(random.randn(POINTS, 3) * (0.2, 0.2, 0.01), axis=0)
    elif kind != "one voxel":
        points[:, :3] *= (200, 200, 3)
    if kind == "strays":
        points[random.randint(0, POINTS, 300), :3] = random.randn(300, 3) * 1e7
    points[random.randint(0, POINTS, 100), random.randint(0, 4, 100)] = np.nan
    return points


CASES = {
    "narrow keys": ("walk", voxcli.Grid(0.5), {}),
    "keys over 32 bits": ("walk", voxcli.Grid(0.02), {"reduce": "mean", "order": "xyz"}),
    "wide buckets": ("shuffled", voxcli.Grid(0.0005), {"reduce": "max"}),
    "keys over 64 bits": ("strays", voxcli.Grid(0.5), {"reduce": "first"}),
    "float64": ("shuffled", voxcli.Grid(0.3, (10, 10, 0, 130, 190, 3)), {"dtype": "float64"}),
    "one voxel": ("one voxel", voxcli.Grid(1), {}),
    "a few in range": ("shuffled", voxcli.Grid(0.1, (0, 0, 0, 1, 1, 3)), {}),
    "none in range": ("shuffled", voxcli.Grid(0.1, (-2, 0, 0, -1, 1, 3)), {"max_points": 2}),
    "hard": ("walk", voxcli.Grid(0.5), {"max_points": 3, "max_voxels": 50_000}),
}


@pytest.mark.parametrize("case", CASES)
def test_any_thread_count_and_instruction_set_gives_the_references_bits(case, monkeypatch):
    kind, grid, options = CASES[case]
    expected = voxcli.voxelize(cloud(kind), grid, backend="numpy", point_map=True, **options)
    for instruction_set in native.instruction_sets():
        monkeypatch.setenv("VOXCLI_INSTRUCTION_SET", instruction_set)
        for threads in (1, 2, 7):
            voxelizer = voxcli.Voxelizer(grid, backend="cpu", threads=threads, point_map=True, **options)
            voxelizer(cloud("walk")[: 600_000 if threads == 2 else 100])  # leaves used scratch memory behind
            result = voxelizer(cloud(kind))
            assert result.meta == expected.meta
            for name, array in expected.arrays().items():
                assert_same_bits(getattr(result, name), array)


def test_one_voxelizer_serves_several_threads():
    grid = voxcli.Grid(0.5)
    clouds = [cloud("walk")[start : start + 50_000] for start in range(0, 200_000, 50_000)]
    expected = [voxcli.voxelize(points, grid, backend="numpy").features.tobytes() for points in clouds]
    voxelizer, seen = voxcli.Voxelizer(grid, backend="cpu"), [set() for _ in clouds]

    def work(number):
        for _ in range(30):
            seen[number].add(voxelizer(clouds[number]).features.tobytes())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(len(clouds))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [{features} for features in expected]


def test_recycled_memory_is_never_shared_and_resizes_like_any_other():
    points = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)
    grid, held = voxcli.Grid(0.1), []
    for turn in range(12):
        result = voxcli.voxelize(points * (1 + turn / 500), grid, backend="cpu")
        if turn % 3 == 0:
            held.append((result.features, result.features.copy()))
    for features, copy in held:
        assert features.flags.owndata
        features.resize((3 * len(copy), 4), refcheck=False)
        assert features[: len(copy)].tobytes() == copy.tobytes() and not features[len(copy) :].any()


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod", "first", "last"])
def test_many_features(reduce):
    random = np.random.RandomState(0)
    points = random.randn(3000, 19).astype(np.float32)
    points[::2, 3:6], points[1::2, 3:6] = [np.inf, -np.nan, -0.0], [-np.inf, 1, -0.0]
    ours, expected = (
        voxcli.voxelize(points, voxcli.Grid(0.5), reduce=reduce, backend=name) for name in ("cpu", "numpy")
    )
    assert_same_bits(ours.features, expected.features)
