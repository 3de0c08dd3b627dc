"""Maps for Nav2, and the grids that a robot's formats cannot hold. OctoMap reads ours in test_octomap.py."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import SAMPLES

import voxcli

Image = pytest.importorskip("PIL.Image")
STREET = SAMPLES / "street.bin"


def as_the_server_reads(path):
    """A function from x and y to what is there, by the rules of Nav2's `map_io.cpp`."""
    described = yaml.safe_load(Path(path).read_bytes())
    assert (described["mode"], described["negate"], described["origin"][2]) == ("trinary", 0, 0)
    shades = np.asarray(Image.open(Path(path).with_name(described["image"])))

    def at(*place):
        column, row = ((np.array(place) - described["origin"][:2]) // described["resolution"]).astype(int)
        darkness = 1 - shades[len(shades) - 1 - row, column] / 255
        if darkness > described["occupied_thresh"]:
            return "occupied"
        return "free" if darkness < described["free_thresh"] else "unknown"

    assert set(np.unique(shades)) <= {0, 205, 254}
    return at


@pytest.mark.parametrize("dense_voxels", [0, 1 << 40])
def test_each_column_between_the_heights(cli, monkeypatch, dense_voxels):
    monkeypatch.setattr("voxcli.operations.occupancy.mapper.DENSE_VOXELS", dense_voxels)
    arguments = "occupancy", STREET, "--voxel-size=0.5,0.5,0.2", "--range=-20.25,-9,-3,25.25,14,2"
    assert cli(*arguments, "-o", "a.npz").status == 0
    report = cli(*arguments, "-o", "my: map #1.yaml", "--heights=-1.3995,-0.0005", "--json").json
    assert report["files"] == ["my: map #1.yaml", "my: map #1.pgm"]
    state, at, seen = np.load("a.npz")["state"], as_the_server_reads("my: map #1.yaml"), set()
    points = np.fromfile(STREET, "<f4").reshape(-1, 4)
    between = points[(points[:, 2] >= -1.3995) & (points[:, 2] <= -0.0005)]
    obstacles = set(map(tuple, ((between[:, :2] - np.float32([-20.25, -9])) // 0.5).astype(int).tolist()))
    for y, x in np.ndindex(state.shape[1:]):
        column = state[8:15, y, x]  # whose centres are at -1.3 to -0.1
        seen.add(expected := "occupied" if (x, y) in obstacles else "free" if 1 in column else "unknown")
        assert at(-20 + x / 2, -8.75 + y / 2) == expected
    assert len(seen) == 3
    voxcli.save(voxcli.load("a.npz"), "b.yaml", heights=(-1.4, 0))
    shades = np.asarray(Image.open("b.pgm"))[::-1]  # with the points gone, it goes by the voxels
    assert np.array_equal(shades, np.array([205, 254, 0])[state[8:15].max(axis=0)])


def test_a_finished_cloud_is_free_over_its_floor(cli):
    floor, table, lamp = [(0.5, 0.5, 0), (1.5, 0.5, 0), (3.5, 1.5, 0)], (1.5, 0.5, 1), (2.5, 0.5, 3)
    np.save("map.npy", np.array([*floor, table, lamp, (3.5, 1.5, 3)]))
    arguments = "occupancy", "map.npy", "--voxel-size=1,1,0.1", "--no-beams", "--json"
    assert cli(*arguments, "--heights=0.2,2", "-o", "a.yaml").json["free"] == 0
    at = as_the_server_reads("a.yaml")
    assert [at(x + 0.5, 0.5) for x in range(4)] == ["free", "occupied", "unknown", "unknown"]
    assert at(3.5, 1.5) == "free"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-o a.bt --voxel-size=1,1,2", "cubes"),
        ("-o a.bt --voxel-size=1 --range=0.5,0,0,9.5,9,9", "give --range 0,0,0,10,9,9"),
        ("-o a.yaml --voxel-size=1", "give --heights"),
        ("-o a.yaml --voxel-size=1,2,1 --heights=0,1", "give --voxel-size 1,1,1"),
        ("-o a.yaml --voxel-size=1 --heights=0.1,0.2", "no voxel has its centre"),
        ("-o a.yaml --voxel-size=1 --heights=2,1", "the lower first"),
        ("-o a.yaml --voxel-size=1 --heights=0,1 --range=0,0,0,1e5,1e5,1", "--voxel-size of 2.18 or more"),
    ],
)
def test_a_grid_that_the_format_cannot_hold(cli, arguments, words):
    ran = cli("occupancy", STREET, *arguments.split())
    assert ran.status and words in " ".join(ran.err.split()) and not list(Path().iterdir())


def test_the_size_that_the_error_gives_fits(cli):
    np.save("far.npy", np.array([[9000.0, 0, 0], [9001, 1, 1]]))
    arguments = "occupancy", "far.npy", "--no-beams", "-o", "a.bt"
    said = " ".join(cli(*arguments, "--voxel-size=0.1").err.split())
    assert "from -3276.8 to 3276.8" in said
    assert not cli(
        *arguments, "--voxel-size=0.1", re.search(r"--transform \S+", said)[0].replace(" ", "=")
    ).status
    Path("a.bt").unlink()
    assert cli(*arguments, "--voxel-size", re.search(r"size of (\S+) or more", said)[1]).status == 0


def test_an_image_in_the_way_is_kept(cli):
    Path("a.pgm").write_text("mine")
    assert cli("occupancy", STREET, "--voxel-size=1", "--heights=0,1", "-o", "a.yaml").status
    assert Path("a.pgm").read_text() == "mine" and not Path("a.yaml").exists()


def test_what_a_map_lacks_is_told(cli):
    np.save("floor.npy", np.array([[0.1, 0.1, 0], [2, 2, 3]]))
    arguments = "occupancy", "floor.npy", "--no-beams", "--heights=0.2,1.8", "--overwrite"
    assert not cli(*arguments, "--voxel-size=0.4", "-o", "a.yaml").err
    assert (
        "no free pixel"
        in cli(*arguments, "--voxel-size=0.4", "--where=z>1", "--range=0,0,0,4,4,4", "-o", "a.yaml").err
    )
    assert "--heights is not used" in cli(*arguments, "--voxel-size=0.1").err
    labelled = voxcli.occupancy(np.ones((1, 3)), voxcli.Grid(1), labels=[3])
    assert "no place for labels" in voxcli.save(labelled, "a.bt")[0]


def test_a_step_may_read_the_labels_that_the_map_lacks(cli):
    arguments = (
        "occupancy",
        SAMPLES / "drive",
        "--poses=auto",
        "--voxel-size=1",
        "--where=label!=252",
        "--json",
    )
    assert cli(*arguments, "-o", "a.bt").json["dropped"] == cli(*arguments, "-o", "a.npz").json["dropped"]
