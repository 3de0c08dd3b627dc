"""Presets and config files. The configs are our own, in the frameworks' layouts."""

from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES

import voxcli

STREET = SAMPLES / "street.bin"

DATASET_YAML = """
DATASET: NuScenesDataset
MAX_SWEEPS: 10
POINT_CLOUD_RANGE: [-8, -8, -5, 8, 8, 3]
POINT_FEATURE_ENCODING: {
    used_feature_list: [x, y, z, timestamp],
    src_feature_list: [x, y, z, intensity, timestamp],
}
DATA_PROCESSOR:
    - {NAME: transform_points_to_voxels, VOXEL_SIZE: [9, 9, 9], MAX_POINTS_PER_VOXEL: 9}
"""
MODEL_YAML = """
DATA_CONFIG:
    _BASE_CONFIG_: cfgs/datasets/cars.yaml
    DATA_PROCESSOR:
        - NAME: sample_points
        - NAME: transform_points_to_voxels
          VOXEL_SIZE: [0.5, 0.25, 8]
          MAX_POINTS_PER_VOXEL: 3
          MAX_NUMBER_OF_VOXELS: {train: 10, test: 20}
"""
BASE_PY = """
size = [9, 9, 9]
reach = 8
model = dict(data_preprocessor=dict(voxel_layer=dict(
    voxel_size=size, point_cloud_range=[-reach, -reach, -5, reach, reach, 3],
    max_num_points=3, max_voxels=(10, 20))))
dataset_type = 'NuScenesDataset'
test_pipeline = [
    dict(type='LoadPointsFromFile', load_dim=5, use_dim=[0, 1, 2, 4]),
    dict(type='LoadPointsFromMultiSweeps', sweeps_num=10),
]
"""
CHILDREN = {
    "merge": "_base_ = ['base.py']\nsize = [1 / 2, 0.25, 2 * 4]\n"
    "model = dict(data_preprocessor=dict(voxel_layer=dict(voxel_size=size)))",
    "attribute": "_base_ = 'base.py'\n"
    "_base_.model.data_preprocessor.voxel_layer.voxel_size = [0.5, 0.25, _base_.reach]",
    "braces": "_base_ = 'base.py'\nmodel = {'data_preprocessor': {'voxel_layer': dict(_delete_=True,"
    " voxel_size=(0.5, 0.25, {{_base_.reach}}), point_cloud_range=[-8] * 2 + [-5, 8, 8, 3],"
    " max_num_points=3, max_voxels=20)}}",
    "read_base": "from mmengine import read_base\nwith read_base():\n    from .base import *\n"
    "model['data_preprocessor']['voxel_layer'].update(voxel_size=[0.5, 0.25, 8])\nname = f'{reach}'.upper()",
}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def scan(cli):
    street = np.fromfile(STREET, np.float32).reshape(-1, 4)
    np.column_stack([street, np.arange(len(street), dtype=np.float32) % 32]).tofile("scan.bin")
    write("tools/cfgs/datasets/cars.yaml", DATASET_YAML)
    write("tools/cfgs/models/model.yaml", MODEL_YAML)
    write("base.py", BASE_PY)
    for name, text in CHILDREN.items():
        write(f"{name}.py", text)
    return "scan.bin"


@pytest.mark.parametrize("config", ["tools/cfgs/models/model.yaml", *(f"{name}.py" for name in CHILDREN)])
def test_a_config_equals_its_flags(cli, scan, config):
    ran = cli("voxelize", scan, "--config", config, "--hard", "-o", "config.npz")
    assert "10 sweeps" in ran.err and "--model-input" in ran.err and ran.err.count("\n") == 1
    cli(
        *("voxelize", scan, "--voxel-size", "0.5,0.25,8", "--range", "-8,-8,-5,8,8,3", "-o", "flags.npz"),
        *(
            "--max-points",
            3,
            "--max-voxels",
            20,
            "--columns",
            "x,y,z,intensity,ring",
            "--features",
            "x,y,z,ring",
        ),
    )
    assert Path("config.npz").read_bytes() == Path("flags.npz").read_bytes()


def test_caps_need_hard_and_flags_override(cli, scan):
    ran = cli(
        "voxelize",
        scan,
        "--config",
        "tools/cfgs/models/model.yaml",
        "--voxel-size",
        1,
        "--columns",
        5,
        "--json",
    )
    assert ran.json["grid"]["shape"] == [16, 16, 8]
    assert ran.json["dropped"]["max_points"] == 0
    assert "sample_points" in ran.err


@pytest.mark.parametrize(
    "line",
    [
        "size = open('ran', 'w').write('x')",
        "size = [1, 1, 1]\nif reach:\n    size = [2, 2, 2]",
        "size = [1, 1]\nsize.append(2)",
        "size = [1, 1, 1]\nalias = size\nfor i in range(3):\n    alias[i] *= 2",
        "size = [1, 1, 1]\nshrink(size)",
        "size = [1, 1, 9 ** 9 ** 9]",
        "size = [0] * 10000000000",
    ],
)
def test_what_would_have_to_run_names_the_flag_and_never_runs(cli, scan, line):
    write(
        "odd.py",
        f"_base_ = 'base.py'\n{line}\n"
        "model = dict(data_preprocessor=dict(voxel_layer=dict(voxel_size=size)))",
    )
    ran = cli("voxelize", scan, "--config", "odd.py")
    assert ran.status == 1
    assert "odd.py" in ran.err and "give --voxel-size" in ran.err
    assert not Path("ran").exists()
    assert cli("voxelize", scan, "--config", "odd.py", "--voxel-size", 1, "--json").json["grid"]["shape"] == [
        16,
        16,
        8,
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py", "_base_ = 'a.py'", "leads back to itself"),
        ("a.py", "_base_ = 'gone.py'", "gone.py cannot be read"),
        ("a.py", "model = dict(", "not valid Python"),
        ("a.py", "model = 3", "not laid out"),
        ("a.yaml", "A: [", "not valid YAML"),
        ("a.yaml", "A: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a.yaml", "A: 1", "give --voxel-size and --range"),
        ("a.toml", "voxel_sise = 1", "no option 'voxel_sise'"),
        ("a.toml", "max_points = 'few'", "a whole number"),
        ("a.json", "{}", "not a known kind of config"),
    ],
)
def test_bad_configs(cli, name, text, message):
    write(name, text)
    ran = cli("voxelize", STREET, "--config", name)
    assert ran.status in (1, 2)
    assert name in ran.err and message in ran.err and ran.err.count("\n") == 1


def test_toml_holds_our_own_options(cli):
    text = '\ufeffpreset = "kitti-pointpillars"\r\nhard = true\r\nMax-Points = 4\r\n'
    text += 'reduce = "MEAN"\r\nscale = {intensity = "1/4"}'
    Path("own.toml").write_bytes(text.encode())
    assert cli("voxelize", STREET, "--config", "own.toml", "--order", "xyz", "-o", "a.npz").status == 0
    meta = voxcli.load("a.npz").meta
    assert meta["grid"]["shape"] == [432, 496, 1]
    assert [meta[key] for key in ("max_points", "max_voxels", "reduce", "order", "scale")] == [
        *(4, 40_000, "mean", "xyz", {"intensity": 0.25})
    ]


def test_intensity_of_0_to_255_under_a_kitti_preset(cli):
    points = np.fromfile(STREET, np.float32).reshape(-1, 4).copy()
    points[:, 3] = np.arange(len(points)) % 256
    points.tofile("bright.bin")
    assert "--scale intensity=1/255" in cli("voxelize", "bright.bin", "--preset", "kitti-second").err
    ran = cli(
        "voxelize", "bright.bin", "--preset", "kitti-second", "--scale", "intensity=1/255", "-o", "a.npz"
    )
    assert "intensity" not in ran.err
    points[:, 3] /= 255
    assert (
        np.load("a.npz")["features"].tobytes()
        == voxcli.Voxelizer.from_preset("kitti-second")(points).features.tobytes()
    )


def test_a_grid_that_backbones_cannot_take(cli):
    ran = cli("voxelize", STREET, "--preset", "kitti-second", "--range", "0,-40,-3,70,40,1")
    assert "1400 x 1600 x 40" in ran.out
    assert "multiple of 16" in ran.err and "69.6 or 70.4" in ran.err
    assert "multiple" not in cli("voxelize", STREET, "--voxel-size", 0.05, "--range", "0,-40,-3,70,40,1").err


def test_a_presets_layout_is_checked_against_the_file(cli, data):
    ran = cli("voxelize", data / "indoor" / "scannet.bin", "--preset", "kitti-second")
    assert ran.status == 1 and "--columns" in ran.err
    assert (
        cli("voxelize", data / "lidar" / "waymo_excerpt.bin", "--preset", "waymo-second", "--json").json[
            "points"
        ]
        == 800
    )


def test_presets_are_listed_and_misuse_is_named(cli):
    listed = {row["name"]: row for row in cli("presets", "--json").json["presets"]}
    assert len(listed) == 11
    assert listed["nuscenes-centerpoint"]["max_voxels"] == 160_000
    assert "--max-points 32 --max-voxels 40000 (16000 in training)" in cli("presets").out
    assert "kitti-second" in cli("voxelize", STREET, "--preset", "kitty").err
    ran = cli("voxelize", STREET, "--preset", "semantickitti-minkunet", "--hard")
    assert ran.status == 2 and "has no caps" in ran.err
