"""Every option, given to every operation in every way, changes the outcome or gets a warning or an error."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from models.test_model_input import FOUR, OPENPCDET
from sources import bags
from steps.reference import CALIBRATION
from support import SAMPLES

import voxcli
from voxcli.backends import NumpyBackend
from voxcli.options.table import OPERATIONS, OPTIONS

SCAN, DRIVE = "drive/velodyne/000003.bin", "drive"
GRID = {"voxel_size": 2}
BOXED = {**GRID, "range": "-20,-20,-4,20,20,4"}
MODEL = {"preset": "kitti-pointpillars"}
LABELLED = {**GRID, "labels": "drive/labels/000003.label"}
CAMERA = {**GRID, "camera_view": "camera.txt", "image_size": "400,200"}
POSED = {**GRID, "poses": "/pose"}


class Case(NamedTuple):
    """A value that has an effect on `source` under the options of `context`."""

    value: object
    context: dict = GRID
    source: str = SCAN


CASES = {
    "voxel_size": Case(3),
    "range": Case("-8,-8,-4,8,8,4"),
    "origin": Case("0.5,0.5,0.5"),
    "resolution": Case(9, {"config": "sized.toml"}),
    "mesh": Case("solid", {"voxel_size": 0.2}, "knot.ply"),
    "preset": Case("nuscenes-second", BOXED, "five.bin"),
    "config": Case("own.toml"),
    "dtype": Case("float64", {"voxel_size": 0.1, "dtype": "float32", "origin": "0,0,0"}, "borders.npy"),
    "model_input": Case(True, {**MODEL, "camera_view": "camera.txt", "image_size": "400,200"}),
    "infos": Case("no-such.pkl", {"preset": "nuscenes-second", "model_input": True}, "five.bin"),
    "ignore_key": Case("ODD", {"config": "odd.yaml", "model_input": True}),
    "training": Case(True, {"preset": "kitti-second", "hard": True}, "street.bin"),
    "target_points": Case(50, {"config": "sized.toml"}),
    "keep": Case("first"),
    "rules": Case("intensity=max"),
    "min_points": Case(9),
    "source_rows": Case(True, {**GRID, "keep": "first"}),
    "sensor": Case("4,4,0"),
    "scan_counts": Case(True),
    "no_beams": Case(True),
    "heights": Case("0,1"),
    "layout": Case("occ3d"),
    "reduce": Case("max"),
    "features": Case("z"),
    "stats": Case("count,z:p95"),
    "hard": Case(True, MODEL),
    "max_points": Case(2),
    "max_voxels": Case(2),
    "labels": Case(LABELLED["labels"]),
    "no_labels": Case(True, {**GRID, "scan": 3}, DRIVE),
    "ignore_label": Case(40, LABELLED),
    "mixed_labels": Case("ignore", {**LABELLED, "ignore_label": 1}),
    "order": Case("xyz"),
    "point_map": Case(True),
    "no_voxels": Case(True, {**GRID, "max_points": 2}),
    "packed": Case(True, {**GRID, "max_points": 2}),
    "padded": Case(False, {**GRID, "max_points": 2}),
    "dense": Case(True),
    "fill": Case(-1, {**GRID, "dense": True}),
    "rounding": Case("nearest"),
    "coordinates": Case("cylindrical"),
    "clamp": Case(True, BOXED),
    "label_map": Case("semantickitti", LABELLED),
    "where": Case("z>0"),
    "scale": Case("x=2"),
    "min_range": Case(9),
    "max_range": Case(9),
    "drop_box": Case("-9,-9,-9,9,9,9"),
    "camera_view": Case("wide.txt", CAMERA),
    "transform": Case("0,1,0,0,1,0,0,0,0,0,1,0"),
    "shuffle": Case(1, {**GRID, "reduce": "first"}),
    "image_size": Case("200,200", CAMERA),
    "poses": Case("none", GRID, DRIVE),
    "calib": Case("mount.txt", {**GRID, "poses": "auto"}, DRIVE),
    "mount": Case("5,0,0", POSED, "posed.mcap"),
    "pose_frame": Case("lidar", POSED, "posed.mcap"),
    "clock": Case("recorded", POSED, "posed.mcap"),
    "max_gap": Case(0.5, POSED, "posed.mcap"),
    "deskew": Case(True, POSED, "timed.mcap"),
    "no_deskew": Case(True, POSED, "timed.mcap"),
    "time_field": Case("early", {**POSED, "deskew": True}, "timed.mcap"),
    "drop_moving": Case(True, {"voxel_size": 0.5, "max_range": 15, "poses": "auto"}, DRIVE),
    "sweeps": Case(3),
    "ahead": Case(2),
    "scan": Case(2, GRID, DRIVE),
    "frames": Case(":2", GRID, DRIVE),
    "topic": Case("/other", {**GRID, "topic": "/points"}, "two.mcap"),
    "format": Case("bin", GRID, "scan.raw"),
    "columns": Case("y,x,z,intensity"),
    "backend": Case("numpy", {**GRID, "backend": "cpu"}),
    "device": Case("cuda"),
    "tiles": Case(True, GRID, "flights"),
    "no_tiles": Case(True, GRID, "flights"),
    "threads": Case(1),
    "memory_limit": Case("1M"),
}
# A call's grid is an argument, and every real point that it keeps comes with its row.
NOT_KEYWORDS = {"voxel_size", "range", "origin", "resolution", "source_rows"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    pytest.importorskip("rosbags")
    pytest.importorskip("_voxcli_kernels")
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(SAMPLES / "drive", folder / "drive")
    shutil.copy(SAMPLES / "street.bin", folder)
    shutil.copy(SAMPLES / "shapes/knot.ply", folder)
    shutil.copy(folder / SCAN, folder / "scan.raw")
    points = np.fromfile(folder / SCAN, "<f4").reshape(-1, 4)
    np.column_stack([points, np.arange(len(points)) % 32]).astype("<f4").tofile(folder / "five.bin")
    np.save(folder / "borders.npy", np.float32([[step / 10, 0, 0] for step in range(1, 99)]))
    (folder / "flights").mkdir()
    for name in ("a.las", "b.las"):
        voxcli.write(points[:, :3] + [500_000, 0, 0], folder / "flights" / name)
    (folder / "camera.txt").write_text(CALIBRATION)
    (folder / "wide.txt").write_text(CALIBRATION.replace("300", "100"))
    (folder / "mount.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    (folder / "own.toml").write_text("max_range = 9\n")
    (folder / "sized.toml").write_text("voxel_size = 2\n")
    (folder / "odd.yaml").write_text(
        OPENPCDET.format("Custom", FOUR, "", "MeanVFE").replace("MAX_SWEEPS: 3", "MAX_SWEEPS: 3, ODD: 1")
    )
    records = np.rec.fromarrays(points.T, names="x,y,z,intensity")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        name = bags.write("mcap", [bags.cloud(1, records), bags.cloud(1, records[:99], "/other")])
        Path(name).rename("two.mcap")
        poses = [bags.pose(time, (60 * time, 0, 0), 0) for time in (0.9, 1.1, 2)]
        mount = bags.link("/tf_static", 0, "base_link", "lidar", (0, 5, 0), 0)
        name = bags.write("mcap", [bags.cloud(1, records), bags.cloud(1.5, records), *poses, mount])
        Path(name).rename("posed.mcap")
        times = np.linspace(0, 0.1, len(points))
        timed = np.rec.fromarrays([*points.T, times, -times], names="x,y,z,intensity,time,early")
        Path(bags.write("mcap", [bags.cloud(1, timed), bags.cloud(1.1, timed), *poses, mount])).rename(
            "timed.mcap"
        )
    return folder


@pytest.fixture
def kernels(inputs, cli, monkeypatch):
    """Brings the inputs into the working folder. Lists the backends that ran, each with its threads."""
    from voxcli.backends.cpu import CpuBackend

    for path in inputs.iterdir():
        Path(path.name).symlink_to(path)
    seen = set()

    def spy(backend, name):
        real = vars(backend)[name]

        def method(self, *arguments):
            seen.add((self.name, arguments[3].threads if name == "voxelize" else arguments[3]))
            return real(self, *arguments)

        monkeypatch.setattr(backend, name, method)

    for backend in (NumpyBackend, CpuBackend):
        spy(backend, "voxelize")
        spy(backend, "trace_beams")
    return seen


class Outcome(NamedTuple):
    arrays: object = None
    said: str = ""  # the warnings, or the error


def as_bytes(arrays):
    return {name: np.asarray(array).tobytes() for name, array in arrays.items() if array is not None}


def by_command(cli, operation, source, options):
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    flags = [OPTIONS[name].flag + ("" if value is True else f"={value}") for name, value in options.items()]
    ran = cli(operation, source, *flags, "-o", "out/a.npy" if operation == "downsample" else "out/a.npz")
    arrays = {}
    for path in Path("out").iterdir():
        stored = np.load(path)
        arrays.update(stored if path.suffix == ".npz" else {path.name: stored})
    arrays.pop("meta", None)  # which would tell of an option that did nothing
    return Outcome(None if ran.status else as_bytes(arrays), ran.err)


def by_toml(cli, operation, source, options):
    if "config" in options:
        options = {"voxel_size": 2, **options}
    keys = {
        name: value
        for name, value in options.items()
        if options.get("config") != "sized.toml" or name != "config"
    }
    if "resolution" in keys:
        del keys["voxel_size"]
    Path("all.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items()))
    return by_command(cli, operation, source, {"config": "all.toml"})


def by_python(cli, operation, source, options):
    parsed = {
        name: OPTIONS[name].kind.parse(value) if isinstance(value, str) and name != "frames" else value
        for name, value in options.items()
    }
    grid = [parsed.pop(name, None) for name in ("voxel_size", "range", "origin")]
    try:
        if grid[0] is None and operation == "voxelize" and "preset" in parsed:
            result = voxcli.Voxelizer.from_preset(parsed.pop("preset"), **parsed).load(source)
        else:
            searched = operation == "downsample" and "target_points" in parsed
            result = getattr(voxcli, operation)(
                source, None if searched else voxcli.Grid(grid[0] or 2, *grid[1:]), **parsed
            )
    except (voxcli.VoxcliError, TypeError) as error:
        return Outcome(None, str(error))
    if operation == "downsample":
        arrays = {**result.cloud.fields, "map": result.point_to_voxel}
    else:
        arrays = result.arrays()
    return Outcome(as_bytes(arrays), "\n".join(result.warnings))


def test_every_option_has_a_case():
    assert CASES.keys() == {name for name, option in OPTIONS.items() if option.is_public}


def ways_to_give(name):
    option = OPTIONS[name]
    usable = {
        by_command: option.help,
        by_toml: option.help and name not in ("config", "ignore_key"),  # which needs a model's config
        by_python: name not in NOT_KEYWORDS,
    }
    return [way for way in usable if usable[way]]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("name", "way"),
    [pytest.param(name, way, id=f"{name}-{way.__name__}") for name in CASES for way in ways_to_give(name)],
)
def test_it_is_used_or_the_user_is_told(cli, kernels, name, way, operation):
    value, context, source = CASES[name]
    if operation not in OPTIONS[name].operations:
        said = way(cli, operation, SCAN, {**GRID, name: value}).said
        assert any(word in said for word in (name, OPTIONS[name].flag)), said
        assert "is an option of" in said or "plain Cartesian cells" in said, said
        return
    context = {key: one for key, one in context.items() if operation in OPTIONS[key].operations}
    before = way(cli, operation, source, context), set(kernels)
    kernels.clear()
    after = way(cli, operation, source, {**context, name: value})
    if name in ("infos", "device", "memory_limit"):  # these values cannot work, and that has to show
        assert after.said != before[0].said
        assert value in after.said or OPTIONS[name].flag in after.said or "memory" in after.said
    elif (name, way) == ("layout", by_python):  # only `save` has a use for it
        assert "occ3d" in after.said
    elif name == "heights":  # likewise: test_robot_maps.py holds a map for Nav2 to them
        assert after == before[0] if way is by_python else "-o MAP.yaml" in after.said
    elif (name, way) == ("packed", by_python):  # likewise: test_packed.py holds it to that
        assert after == before[0]
    else:
        assert after.arrays is not None and f"{OPTIONS[name].flag} is not used" not in after.said, after.said
        assert (after.arrays, kernels) != (before[0].arrays, before[1])
