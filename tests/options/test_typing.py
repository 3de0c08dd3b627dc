"""What a type checker and an editor see of the Python calls."""

import importlib.util
import inspect
import os
import re
import subprocess
import sys
import typing

import pytest
from support import ROOT

import voxcli
from voxcli import keywords
from voxcli.io.formats import FORMATS
from voxcli.options.reductions import REDUCTION
from voxcli.options.table import OPTIONS, taken_by
from voxcli.view.choices import OF_CLOUDS, OF_VIEWS

PUBLIC = {name for name, option in OPTIONS.items() if option.is_public}
OF_THE_GRID = {"voxel_size", "range", "origin", "resolution"}


@pytest.mark.parametrize(
    ("function", "typed", "operation"),
    [
        (voxcli.read, keywords.ReadOptions, "read"),
        (voxcli.voxelize, keywords.VoxelizeOptions, "voxelize"),
        (voxcli.Voxelizer, keywords.VoxelizerOptions, "voxelize"),
        (voxcli.Voxelizer.from_preset, keywords.PresetOptions, "voxelize"),
        (voxcli.Voxelizer.from_config, keywords.ConfigOptions, "voxelize"),
        (voxcli.downsample, keywords.DownsampleOptions, "downsample"),
        (voxcli.occupancy, keywords.OccupancyOptions, "occupancy"),
    ],
)
def test_the_typed_options_are_those_of_the_table(function, typed, operation):
    parameters, hints = inspect.signature(function).parameters, typing.get_type_hints(typed)
    named = {name for name, one in parameters.items() if one.kind == one.KEYWORD_ONLY}
    assert named | hints.keys() == (taken_by(operation) & PUBLIC) - (
        OF_THE_GRID if "grid" in parameters else set()
    )
    for name, hint in hints.items():
        assert set(OPTIONS[name].kind.choices) <= set(words_of(hint)), name
        for word in words_of(hint):
            OPTIONS[name].kind.check(word)


def test_draw_takes_the_flags_of_view():
    from voxcli.cli.view import command

    hints = typing.get_type_hints(keywords.DrawOptions)
    named = inspect.signature(voxcli.draw).parameters.keys() - {"what", "output", "options"}
    assert named | hints.keys() == OF_CLOUDS | OF_VIEWS.keys() <= {one.name for one in command.params}
    assert set(words_of(keywords.ClassNames)) == set(OF_VIEWS["classes"].choices)


def test_the_typed_formats_are_those_of_the_table():
    assert set(typing.get_args(keywords.FormatName)) == {*FORMATS, "pcd.bin"}


def words_of(hint):
    if typing.get_origin(hint) is typing.Literal:
        return typing.get_args(hint)
    return [word for part in typing.get_args(hint) for word in words_of(part)]


def test_the_words_of_the_named_options():
    assert set(words_of(keywords.Keep)) == set(OPTIONS["keep"].kind.choices)
    assert len(set(map(REDUCTION.check, words_of(keywords.ReductionWord)))) == 10 + 101


RIGHT = """
import numpy as np
import voxcli

points, grid = np.zeros((9, 4), np.float32), voxcli.Grid(0.1, (0, 0, 0, 1, 1, 1))
cloud = voxcli.read("a.ply", max_range=50, columns=["x", "y", "z"])
result = voxcli.voxelize(points, grid, reduce="p95", dtype=np.float64, point_map=True, scale={"z": 2})
print(result.coords.shape, result.point_to_voxel.max(), result.centers()[:, 2], result.labels is None)
voxcli.save(voxcli.voxelize(["a.bin", "b.bin"], grid, poses=np.eye(4)[None], frames=slice(9)), "a.npz")
voxelizer = voxcli.Voxelizer.from_preset("kitti-second", hard=True, voxel_size=0.2)
print(voxcli.collate([voxelizer(cloud, rng=np.random.default_rng()), voxelizer.load("a.bin")]).coords.shape)
print(voxcli.downsample(cloud, 0.1, keep="nearest", rules={"z": "max"}, clamp=True).source_rows.size)
print(voxcli.occupancy(points, grid, scan_counts=True).hits.sum(), voxcli.load("a.npz").meta)
voxcli.draw([result, points > 0], "a.png", up="y", hide=["free"], voxel_size=0.2, threshold=0)
"""
WRONG = """
voxcli.voxelize(points, grid, max_pionts=3)
voxcli.voxelize(points, grid, reduce="meen")
voxcli.voxelize(points, grid, keep="first")
voxcli.voxelize(points, grid, max_points="3")
voxcli.voxelize(points, 0.1)
voxcli.Voxelizer(grid, order="yxz")
voxcli.Voxelizer.from_config("a.py", pointmap=True)
voxcli.read("a.ply", reduce="sum")
voxcli.downsample(cloud, 0.1, keep="nearset")
voxcli.downsample(cloud, 0.1, rules={"z": "mux"})
voxcli.occupancy(points, grid, layout="occ4d")
voxcli.save(result, "a.bin", layout="kitti")
voxcli.ops.scatter(points, 0, points, 1, mode="plus")
result.coords.shpae
result.labels.shpae
result.cords
voxcli.draw(result, colour="height")
voxcli.draw(result, up="x")
voxcli.draw(points, dense=True)
voxelizer(points).features.cuda()
voxcli.collate([result]).counts.shpae
voxcli.downsample(cloud, 0.1).counts.shpae
voxcli.occupancy(points, grid).state.shpae
"""


def test_mypy_passes_a_right_program_and_finds_each_mistake(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(RIGHT + WRONG)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\n"
        "[mypy-torch.*,triton.*,open3d.*,dask.*,distributed.*]\nfollow_imports = skip\n"
    )
    command, environment = [sys.executable, "-m", "mypy", "program.py"], {**os.environ, "MYPYPATH": str(ROOT)}
    said = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    first = RIGHT.count("\n") + 2
    lines = {int(line) for line in re.findall(r"^program.py:(\d+): error", said, re.MULTILINE)}
    assert lines == set(range(first, first + WRONG.count("\n") - 1)), said


FUNCTIONS = [
    *(getattr(voxcli, name) for name in voxcli.__all__ if inspect.isfunction(getattr(voxcli, name))),
    *(getattr(voxcli.ops, name) for name in voxcli.ops.__all__),
    *(voxcli.Grid, voxcli.Voxelizer, voxcli.Voxelizer.from_preset, voxcli.Voxelizer.from_config),
    *(voxcli.Voxelizer.__call__, voxcli.Voxelizer.load, voxcli.Voxels.to_points, voxcli.Cloud.with_fields),
    *(voxcli.Batch.to, voxcli.Occupancy.centers, voxcli.compat.accelerate, voxcli.compat.sparse_quantize),
    *(voxcli.compat.GridSample, voxcli.compat.Point2VoxelCPU3d, voxcli.Batch.to_points),
]
if importlib.util.find_spec("torch"):
    FUNCTIONS += [getattr(voxcli.nn, name) for name in voxcli.nn.__all__ if name != "Groups"]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_a_docstring_says_what_each_argument_is(function):
    described = re.findall(
        r"^    \**(\w+): \S", inspect.getdoc(function).partition("Args:\n")[2], re.MULTILINE
    )
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]
