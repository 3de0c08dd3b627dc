"""`--packed`: the file holds the kept points alone, and `load` gives what it gives without the flag."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_same_bits

import voxcli
from voxcli import backends

GRID = ("--voxel-size", 1, "--range", "0,0,0,9,9,4")
POINTS = np.random.default_rng(0).uniform(-1, 10, (3000, 5)).astype(np.float32)


def assert_same_arrays(first, second):
    first, second = first.arrays(), second.arrays()
    assert first.keys() == second.keys()
    for name in first:
        assert_same_bits(first[name], second[name])


def kept_by_a_loop(points, max_points, max_voxels):
    voxels = {}
    for point in points:
        cell = tuple(np.floor(point[:3]))
        inside = all(0 <= index < side for index, side in zip(cell, (9, 9, 4), strict=True))
        if inside and (cell in voxels or len(voxels) < max_voxels):
            voxels.setdefault(cell, []).append(point)
    return np.float32([point for voxel in voxels.values() for point in voxel[:max_points]])


@pytest.mark.parametrize("backend", ["numpy", "auto"])
@pytest.mark.parametrize("more", [(), ("--memory-limit", "100G"), ("--threads", 2)])
def test_the_file_holds_the_kept_points_voxel_after_voxel(cli, backend, more):
    np.save("cloud.npy", POINTS)
    caps = ("--max-points", 3, "--max-voxels", 200, "--backend", backend)
    assert cli("voxelize", "cloud.npy", *GRID, *caps, *more, "--packed", "-o", "a.npz").status == 0
    with np.load("a.npz") as file:
        assert set(file.files) == {"coords", "counts", "packed_points", "meta"}
        assert_same_bits(file["packed_points"], kept_by_a_loop(POINTS, 3, 200))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "first"])
@pytest.mark.parametrize(
    "more",
    [
        (),
        ("--dtype", "float64"),
        ("--features", "z"),
        ("--point-map", "--dense", "--order", "xyz"),
        ("--shuffle", 1),
        ("--where", "x>99"),
        ("--rounding", "nearest"),
    ],
    ids=str,
)
def test_load_gives_what_it_gives_without_the_flag(cli, reduce, more):
    points = POINTS.copy()
    points[::7, 3], points[::11, 4], points[::5, 4] = np.nan, np.inf, -0.0
    np.save("cloud.npy", points)
    command = ("voxelize", "cloud.npy", *GRID, "--max-points", 3, "--reduce", reduce, *more)
    assert cli(*command, "-o", "padded.npz").status == cli(*command, "--packed", "-o", "a.npz").status == 0
    assert_same_arrays(voxcli.load("a.npz"), voxcli.load("padded.npz"))
    assert cli("diff", "a.npz", "padded.npz").status == 0


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_python_has_the_padded_array_and_saves_the_commands_bytes(cli, backend):
    np.save("cloud.npy", POINTS)
    grid = voxcli.Grid(1, (0, 0, 0, 9, 9, 4))
    voxelizer = voxcli.Voxelizer(grid, max_points=3, packed=True, backend=backend)
    padded = voxcli.Voxelizer(grid, max_points=3, backend=backend)(POINTS)
    cli("voxelize", "cloud.npy", *GRID, "--max-points", 3, "--packed", "-o", "command.npz")
    for result in (voxelizer.load("cloud.npy"), voxelizer(POINTS), voxelizer(POINTS)):
        assert_same_arrays(result, padded)
    for result in (voxelizer.load("cloud.npy"), voxcli.load("command.npz")):
        voxcli.save(result, "python.npz", overwrite=True)
        assert Path("python.npz").read_bytes() == Path("command.npz").read_bytes()


def test_more_voxels_than_one_row_of_the_unpacking_grid(cli):
    points = np.random.default_rng(1).uniform(0, 30, (50_000, 4)).astype(np.float32)
    voxcli.save(voxcli.voxelize(points, voxcli.Grid(1), max_points=2, packed=True), "a.npz")
    assert_same_arrays(voxcli.load("a.npz"), voxcli.voxelize(points, voxcli.Grid(1), max_points=2))


@pytest.mark.parametrize("more", [(), ("--max-points", 3, "--no-voxels")])
def test_with_nothing_to_pack_the_user_is_told(cli, more):
    np.save("cloud.npy", POINTS)
    assert "--packed is not used" in cli("voxelize", "cloud.npy", *GRID, *more, "--packed", "-o", "a.npz").err
    assert "packed" not in voxcli.load("a.npz").meta


@pytest.mark.parametrize(
    "damage",
    [
        {"packed_points": lambda points: points[:-1]},
        {"packed_points": lambda points: points.astype(np.float64)},
        {"counts": lambda counts: counts[::-1] * 2},
        {"counts": lambda counts: np.int32([counts.sum(), *[0] * (len(counts) - 1)])},
    ],
)
def test_a_damaged_file_is_refused(cli, damage):
    voxcli.save(voxcli.voxelize(POINTS, voxcli.Grid(1), max_points=3, packed=True), "a.npz")
    arrays = dict(np.load("a.npz"))
    np.savez("b.npz", **{**arrays, **{name: change(arrays[name]) for name, change in damage.items()}})
    with pytest.raises(voxcli.DataError, match=r"b\.npz: is damaged"):
        voxcli.load("b.npz")


def test_the_manuals_lines_unpack_it(cli):
    result = voxcli.voxelize(POINTS, voxcli.Grid(1), max_points=3, packed=True)
    voxcli.save(result, "packed.npz")
    page = (ROOT / "docs" / "reference" / "outputs.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (lines,) = [block for block in blocks if "packed_points" in block]
    exec(lines, names := {})
    assert_same_bits(names["voxels"], result.voxels)


@pytest.mark.parametrize("name", ["features", "voxels"])
def test_save_keeps_what_a_program_has_changed(cli, name):
    result = voxcli.voxelize(POINTS, voxcli.Grid(1), max_points=9, packed=True)
    getattr(result, name)[:, -1] += 1
    voxcli.save(result, "a.npz")
    assert_same_arrays(voxcli.load("a.npz"), result)


@pytest.mark.parametrize("name", ["numpy", "cpu"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod", "first", "last"])
def test_both_host_backends_unpack_as_a_plain_loop_does(name, reduce):
    counts = np.array([2, 1, 3, 1], np.int32)
    points = np.random.default_rng(0).integers(1, 9, (7, 5)).astype(np.float32)
    groups = np.split(points, counts.cumsum()[:-1])
    folds = {"first": lambda group, axis: group[0], "last": lambda group, axis: group[-1]}
    features, voxels = backends.create(name).unpack(points, counts, 3, reduce)
    for row, group in enumerate(groups):
        assert features[row].tolist() == (folds.get(reduce) or getattr(np, reduce))(group, axis=0).tolist()
        assert voxels[row].tolist() == group.tolist() + [[0] * 5] * (3 - len(group))


def test_a_file_that_could_not_be_loaded_is_not_written(cli):
    np.save("a.npy", np.arange(300_000, dtype="f4").reshape(-1, 3))
    ran = cli("voxelize", "a.npy", "--voxel-size", 1, "--max-points", 10**9, "--packed", "-o", "a.npz")
    assert ran.status == 1 and "lower --max-points" in ran.err
