"""`voxcli.draw`."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES
from view.markers import CELLS, cubes_in
from view.pages import described

import voxcli

POINTS = np.float32(list(CELLS.values())) + 0.5
CENTRES = set(map(tuple, POINTS.tolist()))
GRID = voxcli.Grid(1)

pytestmark = pytest.mark.usefixtures("cli")


@pytest.mark.parametrize("suffix", ["png", "html", "ply"])
def test_it_writes_what_the_command_writes(draw, markers, suffix):
    flags = (
        "--voxel-size=1",
        "--range=0,0,0,6,6,6",
        "--max-points=2",
        "--labels=kind",
        "--color=count",
        "--up=y",
    )
    options = {"max_points": 2, "labels": "kind", "color": "count", "up": "y"}
    voxcli.draw(markers, Path(f"own.{suffix}"), voxel_size=1, range=np.array([0, 0, 0, 6, 6, 6]), **options)
    assert Path(f"own.{suffix}").read_bytes() == draw(markers, *flags, to=f"view.{suffix}").read_bytes()


def test_it_plays_a_recording():
    voxcli.draw(SAMPLES / "drive", "a.html", poses="auto", frames=slice(2), voxel_size=1)
    assert [frame["name"] for frame in described(Path("a.html"))["frames"]] == ["000000.bin", "000001.bin"]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: voxcli.voxelize(POINTS, GRID, order="xyz", max_points=2), {}),
        (lambda: voxcli.occupancy(POINTS, GRID, sensor=(0, 0, 0)), {"hide": "free"}),
        (lambda: voxcli.downsample(POINTS, 1), {"voxel_size": 1}),
        (lambda: POINTS, {"voxel_size": 1}),
        (lambda: POINTS[None], {"voxel_size": 1}),
        (lambda: np.ma.masked_array(np.ones((4, 6, 9)), ~voxcli.voxelize(POINTS, GRID).to_mask()), {}),
        (POINTS.tolist, {"voxel_size": 1}),
        (lambda: voxcli.Cloud(dict(zip("xyz", POINTS.T, strict=True))), {"voxel_size": 1}),
    ],
)
def test_what_is_in_memory(make, options):
    voxcli.draw(make(), "a.ply", **options)
    assert cubes_in("a.ply").keys() == CENTRES


def test_labels_may_be_an_array():
    voxcli.draw(POINTS, "a.html", voxel_size=1, labels=np.array([10, 40, 40, 70]), classes="semantickitti")
    page = described(Path("a.html"))
    assert page["colourings"][page["colouring"]]["names"] == ["10 car", "40 road", "70 vegetation"]


def test_a_mesh():
    trimesh = pytest.importorskip("trimesh")
    voxcli.draw(trimesh.creation.box(), "a.ply", resolution=4)
    assert len(cubes_in("a.ply")) == 4**3 - 2**3


@pytest.mark.slow
def test_tensors_that_need_gradients():
    torch = pytest.importorskip("torch")
    points = torch.tensor(POINTS, requires_grad=True)
    logits = torch.full((1, 1, 16, 16, 16), -5.0, dtype=torch.bfloat16)
    for x, y, z in CELLS.values():
        logits[0, 0, z, y, x] = 5
    result = voxcli.voxelize(points, GRID, labels=torch.arange(4))
    drawn = (points, {"voxel_size": 1}), (result, {}), (logits.requires_grad_().sigmoid(), {})
    for what, options in drawn:
        voxcli.draw(what, "a.ply", overwrite=True, **options)
        assert cubes_in("a.ply").keys() == CENTRES
    voxcli.draw([logits, result], "a.html", threshold=0, voxel_size=1, origin=(0, 0, 0))


def test_a_script_with_no_desktop_draws_in_the_terminal(capsys):
    voxcli.draw(POINTS, voxel_size=1)
    heading, *picture = capsys.readouterr().out.splitlines()
    assert heading == "the cloud: 4 points, 4 kept, 4 voxels of 1 x 1 x 1"
    assert picture[-1].startswith("height: 0.5")


@pytest.mark.parametrize(
    ("what", "options", "kind", "message"),
    [
        (POINTS, {"colour": "z"}, TypeError, "did you mean color?"),
        (POINTS, {"dense": True}, TypeError, "no option 'dense'"),
        (POINTS, {"up": "x"}, voxcli.UsageError, "up cannot be 'x'"),
        (POINTS, {"color": "speed"}, voxcli.UsageError, "give color= one of"),
        (POINTS, {"output": POINTS}, voxcli.UsageError, "draw([first, second])"),
        (POINTS, {"output": "old.png"}, voxcli.OutputError, "give overwrite=True to replace"),
        (POINTS, {"terminal": True}, voxcli.UsageError, "output=, terminal=True and window=True"),
        (np.ones((40, 40, 8), bool), {}, voxcli.UsageError, 'give order="xyz" or order="zyx"'),
        (np.full((9, 9, 9), 7), {}, voxcli.UsageError, "give empty=7 if so"),
        ((POINTS, np.array([(0, 1, 2)])), {}, voxcli.UsageError, "vertices and faces"),
        (SAMPLES / "drive", {"labels": [1], "output": "a.html"}, voxcli.UsageError, "several scans"),
        (None, {}, voxcli.UsageError, "nothing to draw"),
    ],
)
def test_errors_name_keywords_and_nothing_is_written(tmp_path, what, options, kind, message):
    Path("old.png").write_text("old")
    with pytest.raises(kind, match=re.escape(message)):
        voxcli.draw(what, **{"output": "a.png", **options})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.png", "old")]


def test_a_warning_points_at_the_caller():
    with pytest.warns(voxcli.DataWarning, match="change range=, or leave it out") as caught:
        voxcli.draw(POINTS, "a.png", voxel_size=1, range=(50, 50, 50, 60, 60, 60))
    assert [one.filename for one in caught] == [__file__]


def test_importing_voxcli_loads_no_viewer():
    script = "import sys, voxcli; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "voxcli" in modules.split() and not {"voxcli.view", "numpy"} & set(modules.split())
