"""Every strategy writes the same bytes, warnings and counts, whatever the inputs and the outputs."""

from pathlib import Path

import numpy as np
import pytest
from clouds import scenes
from hypothesis import given
from hypothesis import strategies as st

import voxcli
from voxcli.io.formats import WRITABLE
from voxcli.options.reductions import FOLDS
from voxcli.options.table import KEEPS

POINTS = 900
SIZE = ("--voxel-size", 1)


def make_cloud(seed=0, shift=0.0, dtype=np.float32):
    """Two voxels with more points than a slab holds, among many small ones."""
    random = np.random.RandomState(seed)
    xyz = random.rand(POINTS, 3) * (9, 7, 3) - 2
    crowd = random.randint(0, 4, POINTS)
    xyz[crowd == 0] = random.rand((crowd == 0).sum(), 3).round(1) * 0.9
    xyz[crowd == 1] = random.rand((crowd == 1).sum(), 3) * 0.9 + (3, 1, -1)
    fields = dict(zip("xyz", (xyz + shift).astype(dtype).T, strict=True))
    fields |= {
        "intensity": (random.rand(POINTS) * 300).astype(np.float32),
        "classification": random.choice([1, 2, 2, 7], POINTS).astype(np.uint8),
        "gps_time": 3e8 + random.rand(POINTS),
        "return_number": random.randint(1, 4, POINTS).astype(np.uint8),
        "number_of_returns": random.randint(3, 6, POINTS).astype(np.uint8),
    }
    fields |= {name: random.randint(0, 256, POINTS).astype(np.uint8) for name in ("red", "green", "blue")}
    fields |= {name: random.randn(POINTS).astype(np.float32) for name in ("nx", "ny", "nz")}
    return voxcli.Cloud(fields)


@pytest.fixture(autouse=True)
def files(cli):
    voxcli.write(make_cloud(), "a.ply")
    np.random.RandomState(1).randint(0, 300, POINTS).astype("<u4").tofile("a.label")


@pytest.mark.parametrize(
    "options",
    [
        "--point-map --order xyz --dense",
        "--dense --voxel-size 4",
        "--range 0,0,-1,4.2,3,1 --point-map --dense --backend numpy",
        "--origin 0.3,0.1,0 --dtype float64 --features gps_time,z",
        "--where classification==2 --scale intensity=1/255,x=2 --point-map --labels classification",
        "--max-points 3 --point-map --labels a.label --dense",
        "--max-points 120 --max-voxels 70 --point-map --labels classification",
        "--max-voxels 1 --point-map",
        "--max-voxels 100 --where z>0 --labels a.label --backend numpy",
        "--labels a.label --ignore-label 7",
        "--labels classification --ignore-label -1 --mixed-labels ignore",
        "--labels classification --ignore-label 2 --where classification==2",
        "--labels classification --ignore-label 7 --mixed-labels ignore --where classification>1",
        "--range 50,50,50,52,52,52 --point-map --dense --labels classification --max-points 2",
        "--range 50,50,50,52,52,52",
        "--where z>100 --point-map",
        "--preset kitti-pointpillars --hard",
    ],
)
def test_voxelize_options(every_strategy, options):
    every_strategy("voxelize", "a.ply", *SIZE, *options.split())


@pytest.mark.parametrize("suffix", WRITABLE)
def test_formats_in_and_out(every_strategy, suffix):
    cloud = make_cloud(shift=0 if suffix == "bin" else 4e6, dtype=np.float64)
    if suffix == "bin":  # which holds no GPS time
        cloud = cloud.with_fields({"gps_time": cloud["gps_time"] % 1})
        voxcli.write(cloud, "a.ply", overwrite=True)
    voxcli.write(cloud, f"b.{suffix}")
    columns = ("--columns", 14) if suffix == "bin" else ()
    every_strategy("voxelize", f"b.{suffix}", *SIZE, *columns)
    for source in ("a.ply", f"b.{suffix}"):
        for keep in ("centroid", "nearest"):
            own = columns if source != "a.ply" else ()
            every_strategy("downsample", source, *SIZE, *own, "--keep", keep, output=f"a.{suffix}")


@pytest.mark.parametrize(
    "options", ["--min-points 800", "--where z>100", "--range 50,50,50,52,52,52.2 --keep first --source-rows"]
)
def test_empty_downsample(every_strategy, options):
    ran = every_strategy("downsample", "a.ply", *SIZE, "--point-map", *options.split(), output="a.las")
    assert "the result is empty" in ran.err


def test_cloud_without_points(every_strategy):
    voxcli.write(make_cloud().part(0, 0), "b.ply")
    every_strategy("voxelize", "b.ply", *SIZE, "--point-map", "--labels", "classification")
    every_strategy("downsample", "b.ply", *SIZE, "--point-map", output="a.ply")


@pytest.mark.parametrize(
    "names", ["a.pcd b.pcd", "a.las a.las", "a.las b.laz", "a.csv b.ply", "a.npy b.npy", "a.ply a.ply"]
)
def test_several_inputs(every_strategy, names):
    for name in names.split():
        cloud = make_cloud() if name[0] == "a" else make_cloud(1, 1.5, np.float64)
        voxcli.write(cloud.table("xyz", cloud["x"].dtype) if "npy" in name else cloud, name, overwrite=True)
    every_strategy("voxelize", *names.split(), *SIZE, "--point-map")
    every_strategy("downsample", *names.split(), *SIZE, "--keep", "lowest", output="a.las")


@pytest.mark.parametrize("shape", [(POINTS,), (POINTS, 1), (POINTS // 3, 3)])
def test_label_arrays(every_strategy, shape):
    np.save("labels.npy", np.asfortranarray((np.arange(POINTS) % 7).astype(">i2").reshape(shape)))
    every_strategy("voxelize", "a.ply", *SIZE, "--labels", "labels.npy")


def test_degrees_are_noticed(every_strategy):
    np.save("b.npy", np.random.RandomState(0).rand(511, 3) * (0.01, 0.01, 90) + (8, 47, 400))
    assert "degrees" in every_strategy("voxelize", "b.npy", *SIZE, fails=True).err


@pytest.mark.parametrize("command", ["voxelize", "downsample"])
@pytest.mark.parametrize(
    "arguments",
    ["cut.ply", "none.ply", "a.ply --labels short.label", "a.ply --labels nope", "a.ply --voxel-size 1e-12"],
)
def test_bad_input_gets_the_same_error(every_strategy, command, arguments):
    Path("cut.ply").write_bytes(Path("a.ply").read_bytes()[:-100])
    Path("short.label").write_bytes(Path("a.label").read_bytes()[:400])
    output = "a.npz" if command == "voxelize" else "a.ply"
    every_strategy(command, *SIZE, *arguments.split(), output=output, fails=True)


@given(
    scene=st.sampled_from([np.float32, np.float64])
    .flatmap(scenes)
    .filter(lambda one: one.points.shape[1] < 40),
    sizes=st.tuples(st.integers(5, 40), st.integers(1, 30), st.sampled_from([0, 10**6])),
    reduce=st.sampled_from(FOLDS),
    keep=st.sampled_from(KEEPS),
    options=st.sets(st.sampled_from(["--point-map", "--max-points=3", "--max-voxels=5", "--no-voxels"])),
)
def test_awkward_clouds(every_strategy, scene, sizes, reduce, keep, options):
    np.save("b.npy", scene.points)
    size, box = (",".join(map(str, numbers)) for numbers in (scene.size, scene.box))
    common = ("b.npy", "--voxel-size", size, f"--range={box}")
    every_strategy("voxelize", *common, "--reduce", reduce, *sorted(options), sizes=sizes)
    every_strategy(
        "downsample", *common, "--keep", keep, *{"--point-map"} & options, output="a.npy", sizes=sizes
    )
