"""`info` describes whatever `batch` takes or voxcli writes."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES, VOXCLI

import voxcli
from voxcli.support import spacing

STREET = np.fromfile(SAMPLES / "street.bin", "<f4").reshape(-1, 4)


def info(cli, *arguments):
    """The report, once it is known that it can be printed too."""
    assert cli("info", *arguments).status == 0
    return cli("info", *arguments, "--json").json


def test_ranges_extent_and_spacing_of_a_lattice(cli):
    xyz = np.indices((30, 20, 2)).reshape(3, -1).T * [0.25, 0.5, 7] + [5e5, 4e6, 0]
    xyz = np.vstack([xyz, xyz[:1].repeat(5000, 0), [[np.nan] * 3]])
    odd = np.resize([np.inf, -2, np.nan, 3], len(xyz))
    fields = {"odd": odd, "none": odd * np.nan, "id": np.arange(len(xyz)) + 2**60}
    voxcli.write(voxcli.Cloud({**dict(zip("xyz", xyz.T, strict=True)), **fields}), "a.npy")
    facts = info(cli, "a.npy")
    assert (facts["extent"], facts["spacing"]) == ([7.25, 9.5, 7], 0.25)
    assert [facts["ranges"][name] for name in fields] == [[-2, 3], None, [2**60, 2**60 + len(xyz) - 1]]
    assert "500007.250" in cli("info", "a.npy").out


@pytest.mark.parametrize("is_sliced", [False, True])
@pytest.mark.parametrize("name", ["lidar/kitti_000000.bin", "ply/bunny.ply", "forest/megaplot.laz"])
def test_the_spacing_of_real_clouds(cli, data, monkeypatch, name, is_sliced):
    spatial = pytest.importorskip("scipy.spatial")
    xyz = np.unique(voxcli.read(data / name).table("xyz", "f8"), axis=0)
    if is_sliced:
        monkeypatch.setattr(spacing, "_MOST_SORTED", len(xyz) // 2)
        monkeypatch.setattr(spacing, "_SLICES", 4)
    facts = cli("info", data / name, "--json").json
    assert facts["spacing"] == pytest.approx(np.median(spatial.KDTree(xyz).query(xyz, 2)[0][:, 1]), rel=0.15)
    assert 2 <= len(xyz) / len(np.unique(xyz // facts["suggested_voxel_size"], axis=0)) < 15


@pytest.mark.parametrize("rows", ["", "1,2,3", "1,2,3\n1,2,3", "1e308,0,0\n-1e308,1,1"])
def test_clouds_with_no_spacing(cli, rows):
    Path("a.csv").write_text(f"x,y,z\n{rows}")
    assert info(cli, "a.csv")["spacing"] is None


def test_no_spacing_in_degrees(cli):
    Path("a.csv").write_text("lon,lat,alt\n8.1,47.1,400\n8.2,47.2,500")
    assert info(cli, "a.csv")["suggested_voxel_size"] is None


def test_a_bin_in_doubt(cli, data):
    facts = info(cli, data / "indoor/scannet.bin")
    table = np.fromfile(data / "indoor/scannet.bin", "f4").reshape(-1, 6)
    assert facts["likely_columns"] == "6" and "--columns 6" in facts["warnings"][0]
    assert list(facts["ranges"].values()) == [[column.min(), column.max()] for column in table.T]
    np.random.default_rng(0).integers(0, 256, 16_000, "u1").tofile("a.bin")
    assert "no sensor gives" in cli("info", "a.bin").err


def test_a_piped_bin_in_doubt():
    command = [*VOXCLI, "info", "-", "--format", "bin", "--json"]
    facts = json.loads(subprocess.run(command, input=STREET.T.tobytes(), capture_output=True).stdout)
    assert (facts["likely_columns"], facts["ranges"]["z"][1]) == ("oxford", STREET[:, 2].max())


@pytest.fixture
def tree(cli):
    Path("in/more").mkdir(parents=True)
    STREET[::2].tofile("in/a.bin")
    STREET[1::3].tofile("in/more/b.bin")
    shutil.copy(SAMPLES / "room.ply", "in/more")


@pytest.mark.parametrize(
    "inputs", [["in"], ["in/**/*.*"], ["in/a.bin", "in/more"], ["--files-from", "list.txt"]]
)
def test_a_dataset(cli, tree, inputs):
    Path("list.txt").write_text("in/a.bin\nin/more/b.bin\nin/more/room.ply\n")
    facts, both = info(cli, *inputs), np.vstack([STREET[::2], STREET[1::3]])
    scans, rooms = facts["groups"]
    assert (facts["format"], facts["files"], scans["files"], rooms["format"]) == ("dataset", 3, 2, "ply")
    assert scans["points"] == [len(STREET[1::3]), len(STREET[::2])] and scans["spacing"] > 0
    assert list(scans["ranges"].values()) == [[column.min(), column.max()] for column in both.T]
    assert "--features x,y,z" in facts["to_make_alike"][0]


def test_an_unreadable_file_fails_only_if_it_is_named(cli, tree):
    Path("in/bad.ply").write_text("ply\n")
    assert [Path(failure["input"]).name for failure in info(cli, "in")["failures"]] == ["bad.ply"]
    ran = cli("info", "in/a.bin", "in/bad.ply")
    assert ran.status == 1 and "bad.ply: " in ran.err and "intensity" in ran.out
    assert cli("info", "in/bad.*").status == 1 and cli("info").status == 2


def test_of_many_files_some_are_read(cli):
    for number in range(130):
        np.float32([[number, 0, 0, 0]]).tofile(f"{number:03}.bin")
    facts = info(cli, ".")
    assert (facts["frames"], facts["files_read"], facts["groups"][0]["ranges"]["x"]) == (130, 100, [0, 129])


def test_one_scan_of_a_folder(cli, tree):
    STREET[:50].tofile("in/b.bin")
    assert [info(cli, "in", "--scan", scan)["points"] for scan in (0, 1)] == [len(STREET[::2]), 50]


def test_outputs_among_clouds_and_several_bags(cli, data, tree):
    pytest.importorskip("rosbags")
    cli("voxelize", "in/a.bin", "--voxel-size=1", "-o", "in/a.npz")
    cli("occupancy", "in/a.bin", "--voxel-size=1", "-o", "in/a.bt")
    for name in "ab":
        Path(f"in/{name}.bag").symlink_to(data / "ros/sick_radar_and_lidar.bag")
    groups = {group["format"]: group for group in info(cli, "in")["groups"]}
    assert groups.keys() == {"bin", "ply", "bag", "voxels", "octomap"}
    assert (groups["bag"]["frames"], len(groups["bag"]["cloud_topics"])) == ([336, 336], 3)


def test_a_url(cli, tree):
    files = pytest.importorskip("fsspec").filesystem("memory")
    files.put("in", "/info", recursive=True)
    try:
        assert info(cli, "memory://info")["groups"][0]["example"] == "memory://info/a.bin"
    finally:
        files.rm("/info", recursive=True)


@pytest.mark.parametrize(("to", "kind"), [("npz", "voxels"), ("bin", "bin"), ("occupancy", "occupancy")])
def test_the_output_of_a_batch(cli, tree, to, kind):
    Path("in/bad.ply").write_text("ply\n")
    cli(
        "batch",
        "in",
        "-o",
        "out",
        "--voxel-size=1",
        "--jobs=1",
        "--to",
        to,
        *["--no-beams"] * (to == "occupancy"),
    )
    for path in ("out", "out/manifest.jsonl"):
        facts = info(cli, path)
        assert (facts["format"], facts["files"], facts["failed"]) == ("batch", 3, 1)
        assert {group["format"] for group in facts["groups"]} == {kind} and not facts["failures"]
    assert (
        info(cli, "out/more")["files"]
        == info(cli, f"out/more/*.{to.replace('occupancy', 'npz')}")["files"]
        == 2
    )


def test_a_result_and_the_files_beside_a_cloud(cli):
    np.save("a.npy", [[0.2, 1.2, 2.2, 5], [0.4, 1.4, 2.4, 6], [3.5, 1.5, 2.5, 1]])
    cli("voxelize", "a.npy", "--voxel-size=1", "-o", "a.npz")
    facts = info(cli, "a.npz")
    assert (facts["extent"], facts["ranges"]["intensity"], facts["ranges"]["counts"]) == (
        [4, 1, 1],
        [1, 11],
        [1, 2],
    )
    cli("downsample", "a.npy", "--voxel-size=1", "--keep=last", "--point-map", "--source-rows", "-o", "b.ply")
    assert info(cli, "b.point_to_voxel.npy")["ranges"] == {"point_to_voxel": [0, 1]}
    assert info(cli, "b.source_rows.npy")["ranges"] == {"source_rows": [1, 2]}
    np.uint32([40, 10 | 7 << 16]).tofile("a.label")
    assert info(cli, "a.label")["ranges"] == {"label": [10, 40]}


def test_a_raster(cli):
    pytest.importorskip("rasterio")
    np.save("a.npy", [[0.5, 1.5, 2], [300.5, 4.5, -7]])
    cli("voxelize", "a.npy", "--voxel-size=1,1,inf", "--stats=z:max", "-o", "a.tif")
    facts = info(cli, "a.tif")
    assert (facts["pixels"], facts["ranges"]) == ([301, 4], {"z_max": [-7, 2]})
    assert facts["bounds"] == {"min": [0, 1], "max": [301, 5]}


def test_the_maps_for_robots(cli):
    grid = voxcli.occupancy(STREET[::5], voxcli.Grid(0.5, (-20, -10, -3, 30, 10, 2)))
    voxcli.save(grid, "a.bt")
    facts, known = info(cli, "a.bt"), np.argwhere(grid.state)[:, ::-1] * 0.5 + [-20, -10, -3]
    assert (facts["free"], facts["occupied"]) == ((grid.state == 1).sum(), (grid.state == 2).sum())
    assert facts["bounds"] == {"min": known.min(0).tolist(), "max": (known.max(0) + 0.5).tolist()}
    voxcli.save(grid, "a.yaml", heights=(-0.5, 1))
    pixels = Path("a.pgm").read_bytes()[-100 * 40 :]
    for path in ("a.yaml", "a.pgm"):
        facts = info(cli, path)
        assert [facts[state] for state in ("occupied", "free", "unknown")] == [
            *map(pixels.count, (0, 254, 205))
        ]
        assert facts["extent"] == [50, 20]
    for name in ("a.bt", "a.pgm", "a.yaml"):
        Path(name).write_bytes(Path(name).read_bytes()[:-50])
        ran = cli("info", name)
        assert ran.status == 1 and f"{name}: " in ran.err and "unexpected" not in ran.err
