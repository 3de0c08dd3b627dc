"""`--model-input` against plain loops. scripts/check-frameworks runs the frameworks themselves."""

import os
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import oracle
import pytest
from backends.conftest import backend  # noqa: F401
from batches import counts
from PIL import Image
from steps import reference
from support import assert_same_bits

import voxcli
from voxcli.settings.presets import presets

SIZE, BOX = (1, 1, 2), (-4, -4, -2, 4, 4, 2)
OPENPCDET = """
DATA_CONFIG:
  {{DATASET: {0}Dataset, POINT_CLOUD_RANGE: [-4, -4, -2, 4, 4, 2], MAX_SWEEPS: 3, FOV_POINTS_ONLY: true,
  POINT_FEATURE_ENCODING: {{encoding_type: absolute_coordinates_encoding, used_feature_list: &all {1},
    src_feature_list: *all}},
  DATA_PROCESSOR: [{{NAME: mask_points_and_boxes_outside_range}}, {{NAME: shuffle_points}},
    {{NAME: transform_points_to_voxels{2}, VOXEL_SIZE: [1, 1, 2], MAX_POINTS_PER_VOXEL: 3,
      MAX_NUMBER_OF_VOXELS: {{train: 5, test: 40}}}}]}}
MODEL: {{VFE: {{NAME: {3}}}}}
"""
MMDETECTION3D = """
test_pipeline = [dict(type='LoadPointsFromFile', coord_type='LIDAR', load_dim={0}, use_dim={0}), {2}]
test_dataloader = dict(dataset=dict(type='{1}Dataset', pipeline=test_pipeline,
    metainfo=dict(max_label=2, seg_label_mapping={{1: 19, 2: 4}})))
model = dict(data_preprocessor=dict(type='Det3DDataPreprocessor', voxel=True, voxel_type='{3}', max_voxels=9,
    voxel_layer=dict({4})))
"""
LAYER = "voxel_size=[1, 1, 2], point_cloud_range=[-4, -4, -2, 4, 4, 2], "
HARD, DYNAMIC = "max_num_points=3, max_voxels=(5, 40)", "max_num_points=-1, max_voxels=(-1, -1)"
CROP = "dict(type='PointsRangeFilter', point_cloud_range=[-4, -4, -2, 4, 4, 2])"
SWEEPS = "dict(type='LoadPointsFromMultiSweeps', sweeps_num=2, remove_close=True), "
CLASSES = "dict(type='PointSegClassMapping')"
FOUR, FIVE = "[x, y, z, intensity]", "[x, y, z, intensity, more]"
MATRIX = np.reshape([*reference.MATRIX, 0, 0, 0, 1], (4, 4))


def scan(seed, columns, path):
    """Quarters, so that many points are on a border."""
    points = (np.random.RandomState(seed).randint(-20, 20, (400, columns)) / 4).astype("f4")
    points[:, 2:4] /= (2, 8)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    np.save(path, points) if path.endswith(".npy") else points.tofile(path)
    return points


def config(name, *values):
    Path(name).write_text((OPENPCDET if name.endswith("yaml") else MMDETECTION3D).format(*values))
    return name


def assert_hard(result, points, most=40):
    expected = oracle.voxelize(np.array(points, "f4"), SIZE, BOX, max_points=3, max_voxels=most)
    assert len(expected.counts) > 4
    for name in ("coords", "voxels", "counts"):
        assert_same_bits(getattr(result, name), getattr(expected, name))


@pytest.fixture
def kitti(cli):
    points = scan(0, 4, "velodyne/7.bin")
    for folder in ("calib", "image_2"):
        os.mkdir(folder)
    Path("calib/7.txt").write_text(reference.CALIBRATION)
    Image.new("L", (400, 200)).save("image_2/7.png")
    return config("a.yaml", "Kitti", FOUR, "", "MeanVFE"), [
        p for p in points if reference.in_view(p[:3], 400, 200)
    ]


@pytest.mark.slow
def test_kitti_on_every_route(cli, kitti, backend):  # noqa: F811
    path, seen = kitti
    voxelizer = voxcli.Voxelizer.from_config(path, model_input=True, backend=backend)
    assert_hard(result := pickle.loads(pickle.dumps(voxelizer)).load("velodyne/7.bin"), seen)
    asked = ("--config", path, "--model-input")
    assert "input" not in cli("voxelize", "velodyne/7.bin", *asked, "-o", "one.npz").err
    assert counts(cli("batch", "velodyne", *asked, "-o", "many", "--json")) == (1, 0, 0)
    for made in ("one.npz", "many/7.npz"):
        assert_hard(voxcli.load(made), seen)
    assert cli("survey", "velodyne", *asked, "--json").json["grids"][0]["dropped"] == result.meta["dropped"]
    assert cli("view", "velodyne/7.bin", *asked, "-o", "a.png").status == 0


def test_training_has_its_own_caps(kitti):
    voxelizer = voxcli.Voxelizer.from_config(kitti[0], model_input=True, training=True)
    assert_hard(voxelizer.load("velodyne/7.bin"), kitti[1], most=5)


def test_a_changed_calibration_redoes_a_batch(cli, kitti):
    command = ("batch", "velodyne", "--config", kitti[0], "--model-input", "-o", "many", "--json")
    assert [counts(cli(*command)) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    Path("calib/7.txt").write_text(reference.CALIBRATION.replace("300", "310.5"))
    assert counts(cli(*command)) == (1, 0, 0)


@pytest.mark.parametrize(("gone", "fix"), [("calib", "--camera-view"), ("image_2", "--image-size")])
def test_a_missing_side_file_is_named(cli, kitti, gone, fix):
    shutil.rmtree(gone)
    ran = cli("voxelize", "velodyne/7.bin", "--config", kitti[0], "--model-input")
    assert ran.status and gone in ran.err and fix in ran.err


def test_without_the_flag_one_line_names_it(cli, kitti):
    for source in (("--config", kitti[0]), ("--preset", "nuscenes-centerpoint", "--columns", 4)):
        ran = cli("voxelize", "velodyne/7.bin", *source, "--hard")
        assert sum("--model-input" in line for line in ran.err.splitlines()) == 1
    ran = cli("voxelize", "velodyne/7.bin", "--config", kitti[0], "--model-input", "--max-points", 2)
    assert "--max-points overrides" in ran.err


@pytest.fixture
def nuscenes(cli):
    paths = ["set/samples/TOP/key.pcd.bin", *(f"set/sweeps/TOP/{number}.pcd.bin" for number in range(3))]
    ours = [{"lidar_path": p[4:], "transform_matrix": MATRIX, "time_lag": np.float64(0.1)} for p in paths[1:]]
    theirs = [
        {"lidar_points": {"lidar_path": f"data/{path}", "lidar2sensor": MATRIX.tolist()}, "timestamp": 9.5}
        for path in paths[1:]
    ]
    row = {"lidar_points": {"lidar_path": "key.pcd.bin"}, "timestamp": 10.0, "lidar_sweeps": theirs}
    Path("open.pkl").write_bytes(pickle.dumps([{"lidar_path": paths[0][4:], "sweeps": ours}]))
    Path("mm.pkl").write_bytes(pickle.dumps({"data_list": [row]}))
    key, *sweeps = (scan(seed, 5, path) for seed, path in enumerate(paths))
    return paths[0], key, [p for sweep in sweeps[:2] for p in sweep if max(abs(p[:2])) >= 1]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_openpcdet_sweeps(nuscenes, protocol, backend):  # noqa: F811
    path, key, far = nuscenes
    Path("open.pkl").write_bytes(pickle.dumps(pickle.loads(Path("open.pkl").read_bytes()), protocol))
    options = {"model_input": True, "infos": "open.pkl", "backend": backend, "max_voxels": 999}
    voxelizer = voxcli.Voxelizer.from_config(config("a.yaml", "NuScenes", FIVE, "", "MeanVFE"), **options)
    moved = [[*reference.apply(reference.MATRIX, p[:3]), p[3], 0.1] for p in far]
    assert_hard(voxelizer.load(path), [[*p[:4], 0] for p in key] + moved, 999)


def test_mmdetection3d_sweeps_give_four_columns(cli, every_strategy, nuscenes):
    path, key, far = nuscenes
    asked = ("--config", config("a.py", 5, "NuScenes", SWEEPS + CROP, "dynamic", LAYER + DYNAMIC))
    cli("voxelize", path, *asked, "--model-input", "--infos", "mm.pkl", "-o", "a.npz")
    moved = [[*((p[:3] @ MATRIX[:3, :3]).astype("f4") - MATRIX[:3, 3]), 0.5] for p in far]
    points = np.array([[*p[:3], 0] for p in key] + moved, "f4")
    points = points[(abs(points[:, :3]) < BOX[3:]).all(1)]
    result = voxcli.load("a.npz")
    assert_same_bits(result.points, points)
    assert result.point_coords[:, ::-1].tolist() == list(map(list, oracle.cells(points, SIZE, BOX)))
    assert len(cli("voxelize", path, *asked, "--json").json["fields"]) == 4


def test_a_batch_takes_the_key_frames_and_notices_a_changed_sweep(cli, nuscenes):
    asked = (
        "--config",
        config("a.yaml", "NuScenes", FIVE, "", "MeanVFE"),
        "--model-input",
        "--infos",
        "open.pkl",
    )
    ran = cli("batch", "set", *asked, "-o", "out", "--json")
    assert counts(ran) == (1, 0, 0) and "passed over 3 scans" in ran.err
    assert voxcli.load("out/samples/TOP/key.pcd.npz").meta["points"] == 1200
    os.utime("set/sweeps/TOP/1.pcd.bin", (1, 1))
    assert counts(cli("batch", "set", *asked, "-o", "out", "--json")) == (1, 0, 0)
    assert "lists none" in cli("batch", "set/sweeps", *asked, "-o", "out").err


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([Trap()]), "mkdir"),
        (b"no pickle", "is not an info file"),
        (pickle.dumps([{"lidar_path": "other.bin"}]), "is not a key frame"),
        (pickle.dumps([{"lidar_path": "key.pcd.bin", "sweeps": [{}, {}]}]), "lacks the entry"),
        (pickle.dumps([{"lidar_path": "key.pcd.bin", "sweeps": []}]), "fewer than 2 sweeps"),
        (pickle.dumps({"data_list": []}), "has the infos of MMDetection3D"),
        (None, "give --infos"),
    ],
)
def test_bad_infos(cli, nuscenes, content, cause):
    Path("bad.pkl").write_bytes(content or b"")
    asked = ("--config", config("a.yaml", "NuScenes", FIVE, "", "MeanVFE"), "--model-input")
    ran = cli("voxelize", nuscenes[0], *asked, *(("--infos", "bad.pkl") if content else ()))
    assert ran.status and cause in ran.err and not os.path.exists("sprung")


def test_waymo_npy(cli):
    points = scan(0, 6, "segment/0.npy")
    points[:, 5] = np.sign(points[:, 5])
    np.save("segment/0.npy", points)
    path = config("a.yaml", "Waymo", FIVE, "", "MeanVFE")
    kept = points[points[:, 5] == -1, :5]
    kept[:, 3] = np.tanh(kept[:, 3])
    assert_hard(voxcli.Voxelizer.from_config(path, model_input=True).load("segment/0.npy"), kept)
    assert_hard(voxcli.Voxelizer.from_config(path, hard=True).load("segment/0.npy"), points[:, :5])


def test_dynamic_pillars_ignore_height(cli):
    points = scan(0, 4, "points/0.npy")
    path = config("a.yaml", "Custom", FOUR, "_placeholder", "DynPillarVFE")
    Path(path).write_text(re.sub(r"\[1, 1, 2\][^}]*}", "[1, 1, 4]", Path(path).read_text()))
    result = voxcli.Voxelizer.from_config(path, model_input=True).load("points/0.npy")
    assert_same_bits(result.points, points[(abs(points[:, :2]) <= 4).all(1)])
    cells = sorted({(int(x + 4), int(y + 4)) for x, y in result.points[:, :2] if max(x, y) < 4})
    assert result.coords.tolist() == [[0, y, x] for x, y in cells]
    assert "leave --hard out" in cli("voxelize", "points/0.npy", "--config", path, "--hard").err


def test_minkunet(cli, backend):  # noqa: F811
    points, labels = scan(0, 4, "velodyne/0.bin"), np.arange(400) % 3
    path = config("a.py", 4, "SemanticKitti", CLASSES, "minkunet", LAYER + DYNAMIC)
    result = voxcli.Voxelizer.from_config(path, model_input=True, backend=backend)(points, labels=labels)
    cells = [
        tuple(round(value / size) for value, size in zip(p.tolist(), SIZE, strict=False)) for p in points
    ]
    distinct = sorted(set(cells))
    firsts = [cells.index(cell) for cell in distinct]
    assert result.coords.tolist() == (distinct - np.min(cells, 0)).tolist()
    assert_same_bits(result.features, points[firsts])
    assert_same_bits(result.labels, np.array([0, 19, 4])[labels[firsts]])
    assert result.point_to_voxel.tolist() == list(map(distinct.index, cells))
    sampled = voxcli.Voxelizer.from_config(path, model_input=True, training=True)(points, rng=1)
    assert len(sampled) == 9 == len(set(sampled.point_to_voxel.tolist()) - {-1})


def test_cylinder3d(cli):
    points = scan(0, 4, "velodyne/0.bin")
    layer = "grid_shape=[5, 7, 3], point_cloud_range=[0, -3, -2, 4, 3, 2], " + DYNAMIC
    path = config("a.py", 4, "SemanticKitti", CLASSES, "cylindrical", layer)
    assert "--model-input" in cli("voxelize", "velodyne/0.bin", "--config", path).err
    cli("voxelize", "velodyne/0.bin", "--config", path, "--model-input", "-o", "a.npz")
    x, y, z, _ = points.T.astype(float)
    polar = np.column_stack([np.hypot(x, y), np.arctan2(y, x), z]).astype("f4")
    result, low = voxcli.load("a.npz"), np.array([0, -3, -2])
    assert_same_bits(result.points, np.column_stack([polar, points[:, [0, 1, 3]]]))
    assert result.point_coords.tolist() == ((polar.clip(low, [4, 3, 2]) - low) // SIZE).tolist()


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ("dict(type='PointSample', num_points=5)", "PointSample"),
        ("dict(type='GlobalRotScaleTrans', rot_range=[-1, 1])", "GlobalRotScaleTrans"),
        ("dict(type='MultiScaleFlipAug3D', flip=True, pts_scale_ratio=1, transforms=[])", "MultiScaleFlip"),
        (f"{CROP}, {SWEEPS}", "LoadPointsFromMultiSweeps"),
    ],
)
def test_a_step_that_cannot_be_applied_is_named(cli, nuscenes, step, named):
    path = config("a.py", 5, "NuScenes", step, "hard", LAYER + HARD)
    ran = cli("voxelize", nuscenes[0], "--config", path, "--model-input", "-o", "a.npz")
    assert ran.status == 1 and named in ran.err and not os.path.exists("a.npz")


@pytest.mark.parametrize("name", sorted(set(presets()) - {"semantickitti-ssc", "occ3d-nuscenes"}))
def test_every_preset_has_a_model(name):
    assert voxcli.Voxelizer.from_preset(name, model_input=True)._settings.notes == ()


@pytest.mark.parametrize(
    ("number", "size", "pillars", "second"), [(0, (1224, 370), 3380, 16811), (1, (1242, 375), 6812, 15463)]
)
def test_real_scans_give_the_frameworks_counts(data, number, size, pillars, second):
    path, view = data / "lidar" / f"kitti_00000{number}.bin", {"image_size": size, "model_input": True}
    view["camera_view"] = data / "kitti" / "calib" / f"00000{number}.txt"
    found = [
        len(voxcli.Voxelizer.from_preset(f"kitti-{m}", **view).load(path)) for m in ("pointpillars", "second")
    ]
    assert found == [pillars, second]


def test_a_real_scan_gives_minkunet_s_count(data):
    voxelizer = voxcli.Voxelizer.from_preset("semantickitti-minkunet", model_input=True)
    assert len(voxelizer.load(data / "lidar" / "kitti_000000.bin")) == 79_893


def test_scannet_s_int64_labels(data):
    folder = data / "mmdet3d"
    (labels,), (points,) = folder.rglob("*semantic*/*.bin"), folder.rglob("*scannet*/**/points/*.bin")
    result = voxcli.Voxelizer(voxcli.Grid(0.001), columns=6, point_map=True).load(points, labels=labels)
    assert result.labels[result.point_to_voxel].tolist() == np.fromfile(labels, "<i8").tolist()
