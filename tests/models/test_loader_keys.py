"""Every key of a config's loader is applied, known to be harmless, or refused."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from backends.conftest import backend  # noqa: F401
from models.test_model_input import CROP, FIVE, FOUR, HARD, LAYER, SWEEPS, config, scan
from support import assert_same_bits

import voxcli

MASK, GRID = "NAME: mask_points_and_boxes_outside_range", "VOXEL_SIZE: [1, 1, 2]"
DATA, TOP, LOAD = "MAX_SWEEPS: 3", "\nMODEL:", "coord_type='LIDAR'"
SCAN = "points/0.bin"


@pytest.fixture(autouse=True)
def points(cli):
    return scan(0, 4, SCAN)


def edited(path, old, new):
    text = Path(path).read_text()
    assert text.count(old) == 1
    Path(path).write_text(text.replace(old, new))
    return path


def yaml(old=DATA, new=DATA, dataset="Custom", step="", encoder="MeanVFE"):
    return edited(config("a.yaml", dataset, FIVE if dataset == "Waymo" else FOUR, step, encoder), old, new)


def python(old, new):
    return edited(config("a.py", 4, "Kitti", CROP, "hard", LAYER + HARD), old, new)


def refusal_of(path):
    with pytest.raises(voxcli.DataError) as raised:
        voxcli.Voxelizer.from_config(path, model_input=True)
    return str(raised.value)


@pytest.mark.parametrize("masked", [True, False])
def test_mask_z_keeps_the_points_between_the_heights_or_on_them(points, masked, backend):  # noqa: F811
    path = yaml(MASK, f"{MASK}, MASK_Z: {masked}", step="_placeholder", encoder="DynPillarVFE")
    edited(path, GRID, "VOXEL_SIZE: [1, 1, 4]")
    result = voxcli.Voxelizer.from_config(path, model_input=True, backend=backend).load(SCAN)
    kept = [p for p in points if max(abs(p[:2])) <= 4 and (abs(p[2]) <= 2 or not masked)]
    assert {-2, 2} <= {p[2] for p in kept} and not result.warnings
    assert_same_bits(result.points, np.array(kept))
    cells = sorted({(int(x + 4), int(y + 4)) for x, y, *_ in kept if max(x, y) < 4})
    assert result.coords.tolist() == [[0, y, x] for x, y in cells]


def test_mask_z_gives_dsvt_s_count_on_a_real_scan(data):
    """The counts are those of DSVT's own processor and encoder."""
    path = yaml(MASK, f"{MASK}, MASK_Z: true", step="_placeholder", encoder="DynPillarVFE")
    edited(path, GRID, "VOXEL_SIZE: [0.3, 0.3, 8]")
    edited(path, "[-4, -4, -2, 4, 4, 2]", "[-54, -54, -5, 54, 54, 3]")
    sweep = np.fromfile(data / "lidar" / "nuscenes.pcd.bin", "f4").reshape(-1, 5)[:, :4]
    assert len(voxcli.Voxelizer.from_config(path, model_input=True)(sweep)) == 5654
    edited(path, "MASK_Z: true", "MASK_Z: false")
    assert len(voxcli.Voxelizer.from_config(path, model_input=True)(sweep)) == 6523


def test_dsvt_s_3d_encoder_has_cells_in_z(points):
    path = yaml(step="_placeholder", encoder="DynPillarVFE3D")
    result = voxcli.Voxelizer.from_config(path, model_input=True).load(SCAN)
    inside = [p for p in points if all(-end <= at < end for at, end in zip(p, (4, 4, 2), strict=False))]
    cells = sorted({(int(x + 4), int(y + 4), int((z + 2) / 2)) for x, y, z, _ in inside})
    assert result.coords.tolist() == [[z, y, x] for x, y, z in cells] and not result.warnings


CHANGES = [
    (yaml, DATA, f"{DATA}, SHIFT_COOR: [0, 0, 1.6]", "SHIFT_COOR"),
    (yaml, DATA, f"{DATA}, FOV_DEGREE: 90, FOV_ANGLE: 0", "FOV_DEGREE"),
    (yaml, DATA, f"{DATA}, ROT_NUM: 3", "ROT_NUM"),
    (yaml, GRID, f"{GRID}, LIDAR_FIRST: true", "LIDAR_FIRST"),
    (yaml, GRID, f"{GRID}, DOUBLE_FLIP: true", "DOUBLE_FLIP"),
    (yaml, "encoding_type:", "filter_sweeps: true, encoding_type:", "filter_sweeps"),
    (yaml, TOP, f"\nDATA_CONFIG_TAR: {{DATASET: KittiDataset}}{TOP}", "DATA_CONFIG_TAR"),
    (python, LOAD, f"{LOAD}, tanh_dim=[3]", "tanh_dim"),
    (python, LOAD, f"{LOAD}, reduce_beams=4", "reduce_beams"),
    (python, LOAD, f"{LOAD}, load_augmented='mvp'", "load_augmented"),
]


@pytest.mark.parametrize(("kind", "old", "new", "key"), CHANGES)
def test_a_key_that_changes_the_points_is_refused(cli, kind, old, new, key):
    path = kind(old, new)
    ran = cli("voxelize", SCAN, "--config", path, "--model-input")
    assert ran.status == 1 and key in ran.err and path in ran.err
    # Its grid and its caps still serve.
    report = cli("voxelize", SCAN, "--config", path, "--hard", "--json").json
    assert any(key in text.partition("; --model-input")[0] for text in report["warnings"])


def test_a_refused_config_keeps_its_cap_for_training():
    path = yaml(TOP, f"\nDATA_CONFIG_TAR: {{DATASET: KittiDataset}}{TOP}")
    assert len(voxcli.Voxelizer.from_config(path, hard=True, training=True).load(SCAN)) == 5


def test_a_key_of_the_sweeps_is_refused():
    path = config("a.py", 5, "NuScenes", SWEEPS + CROP, "hard", LAYER + HARD)
    with pytest.raises(voxcli.DataError, match="close_radius"):
        voxcli.Voxelizer.from_config(
            edited(path, "sweeps_num", "close_radius=2, sweeps_num"), model_input=True
        )


def test_the_note_names_mask_z(cli):
    assert "MASK_Z" in cli("voxelize", SCAN, "--config", yaml(MASK, f"{MASK}, MASK_Z: true")).err


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (yaml, DATA, f"{DATA}, DATA_AUGMENTOR: {{ANY: 1}}, MAP_CONFIG: {{}}, ROT_NUM: 1, SHIFT_COOR: null"),
        (yaml, GRID, f"{GRID}, DOUBLE_FLIP: false"),
        (yaml, "{NAME: shuffle_points}", "{NAME: mask_boxes_outside_length, LENGTH_RANGE: [0, 9]}"),
        (yaml, TOP, f"\nSELF_TRAIN: {{ANY: 1}}{TOP}"),
        (yaml, "MeanVFE", "PillarVFE, ANY: 1"),
        (python, LOAD, f"{LOAD}, backend_args=None, reduce_beams=32, load_augmented=None"),
        (python, "\nmodel =", "\ncustom_imports = dict(imports=['projects.BEVFusion.bevfusion'])\nmodel ="),
        (python, "\ntest_dataloader", "\nfrom mmdet3d.datasets import PointShuffle\n"
         "test_pipeline = [*test_pipeline, dict(type=PointShuffle)]\ntest_dataloader"),
    ],
)  # fmt: skip
def test_harmless_keys_pass_in_silence(kind, old, new):
    assert not voxcli.Voxelizer.from_config(kind(old, new), model_input=True).load(SCAN).warnings


@pytest.mark.parametrize(
    ("kind", "old", "new", "named"),
    [
        (yaml, DATA, f"{DATA}, ODD: false", "ODD in DATA_CONFIG"),
        (yaml, DATA, f"{DATA}, 7: 1", "7 in DATA_CONFIG"),
        (yaml, DATA, f"{DATA}, POINTS_TANH_DIM: [3]", "POINTS_TANH_DIM"),
        (yaml, "encoding_type:", "odd: 1, encoding_type:", "odd in POINT_FEATURE_ENCODING"),
        (yaml, MASK, f"{MASK}, ODD: 1", "ODD in mask_points"),
        (yaml, "shuffle_points", "shuffle_points, ODD: 1", "ODD in shuffle_points"),
        (yaml, GRID, f"{GRID}, ODD: 1", "ODD in transform_points"),
        (yaml, "MeanVFE", "DynMeanVFE, ODD: 1", "ODD in VFE"),
        (yaml, "MeanVFE", "OddVFE", "OddVFE"),
        (yaml, TOP, f"\nDATA_CONFIG_SRC_2: {{}}{TOP}", "DATA_CONFIG_SRC_2"),
        (python, LOAD, f"{LOAD}, odd=1", "odd in LoadPointsFromFile"),
        (python, CROP, "dict(type='MultiScaleFlipAug3D', pts_scale_ratio=1, transforms=["
         f"{CROP[:-1]}, odd=1)])", "odd in PointsRangeFilter"),
        (python, "metainfo=", "odd=1, metainfo=", "odd in the dataset"),
        (python, "dataset=", "collate_fn=dict(type='odd'), dataset=", "collate_fn in test_dataloader"),
        (python, "voxel=True", "voxel=True, odd=1", "odd in data_preprocessor"),
        (python, HARD, f"{HARD}, odd=1", "odd in voxel_layer"),
        (python, LOAD, f"{LOAD}, _scope_='odd'", "_scope_ odd"),
        (python, "\nmodel =", "\ndefault_scope = 'odd'\nmodel =", "default_scope odd"),
        (python, "\nmodel =", "\ncustom_imports = dict(imports='odd.steps')\nmodel =", "odd.steps"),
        (python, "\nmodel =", "\ncustom_imports = find()\nmodel =", "custom_imports"),
        (python, "\ntest_dataloader", "\nfrom odd.steps import PointShuffle\n"
         "test_pipeline = [*test_pipeline, dict(type=PointShuffle)]\ntest_dataloader", "odd.steps"),
    ],
)  # fmt: skip
def test_an_unknown_key_is_refused_until_it_is_ruled_out(cli, kind, old, new, named):
    refusal = refusal_of(path := kind(old, new))
    assert named in refusal
    advice = shlex.split(refusal.rpartition("give ")[2])
    assert not cli("voxelize", SCAN, "--config", path, "--model-input", *advice, "--json").json["warnings"]


def test_it_is_refused_on_every_route(cli):
    path = yaml(DATA, f"{DATA}, ODD: 1")
    commands = ("voxelize", SCAN), ("batch", "points", "-o", "out"), ("survey", "points"), ("view", SCAN)
    for command in commands:
        ran = cli(*command, "--config", path, "--model-input", "--ignore-key", "OTHER")
        assert ran.status == 1 and "--ignore-key ODD" in ran.err
    assert "ODD" not in cli("voxelize", SCAN, "--config", path).err


def test_dsvt_on_waymo_has_to_say_which_tanh(cli):
    scan(0, 6, "segment/0.npy")
    path = yaml("MODEL: {", "MODEL: {BACKBONE_3D: {NAME: DSVT}, ", dataset="Waymo")
    asked = ("voxelize", "segment/0.npy", "--config", path, "--model-input")
    assert "POINTS_TANH_DIM" in cli(*asked).err
    edited(path, DATA, f"{DATA}, POINTS_TANH_DIM: [3, 4]")
    assert "POINTS_TANH_DIM" not in cli(*asked).err


@pytest.mark.parametrize(
    ("dataset", "file", "code", "named"),
    [
        ("Waymo", "waymo/waymo_dataset.py", "a = np.tanh(a[:, 3:5])", "POINTS_TANH_DIM"),
        ("Waymo", "waymo/waymo_dataset.py", "# a = np.tanh(a[:, 3:5])\na = np.tanh(a[:, 3])", None),
        ("Lyft", "lyft/lyft_dataset.py", "remove_ego_points(points, center_radius=1.5)", "near the sensor"),
        ("Lyft", "lyft/lyft_dataset.py", "def remove_ego_points(points, center_radius=1.0):", None),
        ("Lyft", "processor/data_processor.py", "pass", "MASK_Z"),
        ("Lyft", "processor/data_processor.py", "config.get('MASK_Z')", None),
    ],
)
def test_a_known_change_in_the_checkout_s_code_is_refused(dataset, file, code, named):
    text = Path(
        edited(config("a.yaml", dataset, FIVE, "", "MeanVFE"), MASK, f"{MASK}, MASK_Z: 1")
    ).read_text()
    for name, content in (("fork/tools/cfgs/a.yaml", text), (f"fork/pcdet/datasets/{file}", code)):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(content)
    if named:
        assert all(words in refusal_of("fork/tools/cfgs/a.yaml") for words in (named, file))
    else:
        assert not voxcli.Voxelizer.from_config("fork/tools/cfgs/a.yaml", model_input=True)._settings.warnings
