"""A warning is a value, which Python calls give to `warnings.warn` and commands print."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import voxcli

pytestmark = pytest.mark.usefixtures("cli")
POINTS, GRID = np.float32([[0.5, 0.5, 0.5, 1]]), voxcli.Grid(1, (0, 0, 0, 1, 1, 1))
ELSEWHERE = voxcli.Grid(1, (5, 5, 5, 6, 6, 6))
WORDS = "x,y,z,name\n1,2,3,tree\n"

CALLS = {
    "read": (lambda: voxcli.read("a.csv"), voxcli.DataWarning, "fields-left-out"),
    "voxelize": (lambda: voxcli.voxelize(POINTS, ELSEWHERE), voxcli.DataWarning, "empty"),
    "call": (lambda: voxcli.Voxelizer(GRID, padded=False)(POINTS), voxcli.UsageWarning, "unused-padded"),
    "load": (lambda: voxcli.Voxelizer(voxcli.Grid(1)).load("a.csv"), voxcli.DataWarning, "fields-left-out"),
    "downsample": (lambda: voxcli.downsample(POINTS, ELSEWHERE), voxcli.DataWarning, "empty"),
    "occupancy": (lambda: voxcli.occupancy(POINTS, ELSEWHERE), voxcli.DataWarning, "empty"),
    "write": (lambda: voxcli.write(POINTS[:, :3], "a.bin"), voxcli.OutputWarning, "no-field-names"),
    "save": (lambda: voxcli.save(voxcli.voxelize(POINTS, GRID), "a.x"), voxcli.OutputWarning, "other-suffix"),
}


@pytest.mark.parametrize(("call", "category", "code"), CALLS.values(), ids=CALLS)
def test_a_call_warns_its_caller_once_and_keeps_the_line(call, category, code):
    Path("a.csv").write_text(WORDS)
    with pytest.warns(voxcli.VoxcliWarning) as given:
        result = call()
    (one,) = given
    assert (one.category, one.message.code, one.filename) == (category, code, __file__)
    assert getattr(result, "warnings", result) == (str(one.message),)


def test_its_parts_make_its_line_and_survive_pickling():
    with pytest.warns(voxcli.OutputWarning) as given:
        voxcli.write(POINTS[:, :3], "a.bin")
    warning = pickle.loads(pickle.dumps(given[0].message))
    assert (warning.source, warning.fix) == ("a.bin", "read it with --columns x,y,z")
    assert str(warning) == f"a.bin: {warning.cause}; {warning.fix}"


def test_commands_and_stand_ins_give_none_to_python(cli):
    Path("a.csv").write_text(WORDS)
    with warnings.catch_warnings():
        warnings.simplefilter("error", voxcli.VoxcliWarning)
        ran = cli("voxelize", "a.csv", "--voxel-size=1", "-o", "a.npz", "--json")
        assert ran.err == f"warning: {ran.json['warnings'][0]}\n"
        generator = voxcli.compat.Point2VoxelCPU3d([1] * 3, ELSEWHERE.range, 4, 9, 2)
        assert not len(generator.point_to_voxel(POINTS)[0].numpy())


def test_a_batch_folds_the_warnings_of_one_kind(cli):
    Path("in").mkdir()
    for name in ("a: 1", "b", "c"):
        Path(f"in/{name}.csv").write_text(WORDS.replace("name", f"name of {name}"))
    (line,) = cli("batch", "in", "-o", "out", "--voxel-size=1", "--json").json["warnings"]
    assert "a: 1.csv and 2 more: the columns name of a: 1" in line
