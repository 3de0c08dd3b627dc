"""What each step does of its own: its inputs, its errors and its real files."""

import json
from pathlib import Path

import numpy as np
import pytest
from steps import reference
from support import SAMPLES, assert_same_bits

import voxcli

STREET = ("voxelize", SAMPLES / "street.bin", "--voxel-size", 1)
CALIBRATION = reference.CALIBRATION


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--transform", "1 0 0 0\n0 1 0 0\n0 0 1", "has 11 numbers"),
        ("--transform", "1 0 0 0\n0 nan 0 0\n0 0 1 0", "number 6 is nan"),
        ("--transform", "1 0 0 0\n0 1 0 0\n0 0 1 0\n5 6 7 1", "column by column"),
        ("--transform", "1 0 0 0\n0 one 0 0\n0 0 1 0", "not a list of numbers"),
        ("--transform", "", "has 0 numbers"),
        ("--camera-view", CALIBRATION.replace("R0_rect", "R1"), "no entry R0_rect"),
        ("--camera-view", CALIBRATION.replace("P2", "P3"), "no entry P2"),
        ("--camera-view", CALIBRATION.replace("Tr_velo", "Tr_imu"), "no entry Tr_velo_to_cam"),
        ("--camera-view", CALIBRATION.replace("300 0 200", "300 200"), "P2: has 11 numbers"),
        ("--camera-view", CALIBRATION.replace("0.125", "inf"), "Tr_velo_to_cam: number 4 is inf"),
        ("--label-map", "1: car", "1: car is not two whole numbers"),
        ("--label-map", "[1, 2]", "maps no label"),
        ("--label-map", "{1: 2", "give a YAML"),
    ],
)
def test_a_bad_side_file_is_named_with_its_entry(cli, flag, text, message):
    Path("side.txt").write_text(text)
    ran = cli(*STREET, flag, "side.txt", "--image-size", "9,9", "-o", "a.npz")
    assert ran.status == 1 and "side.txt" in ran.err and message in ran.err and not Path("a.npz").exists()


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"dense": "false"},
            {"scale": [1]},
            {"where": 3},
            {"features": 3},
            {"threads": "2"},
            {"backend": 1},
        ),
        *({"min_range": -1}, {"min_range": 3, "max_range": 2}, {"max_range": np.nan}, {"min_range": True}),
        *({"drop_box": (1, 1, 1, 0, 2, 2)}, {"drop_box": (0, 0, 1, 1)}, {"image_size": (9.5, 9)}),
        *({"transform": np.eye(3)}, {"transform": np.full((3, 4), np.inf)}, {"label_map": {1: 0.5}}),
    ],
    ids=str,
)
def test_a_bad_value_is_a_usage_error(options):
    with pytest.raises(voxcli.UsageError, match=next(iter(options)).replace("_", ".")):
        voxcli.Voxelizer(voxcli.Grid(1), **options)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# from the scanner\r\n0,-1,0,5\r\n1,0,0,0\r\n\r\n0,0,1,0\r\n",
        "[[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]",
        'sep=,\nMount,,,\n,,,\n"0","-1","0","5"\n"1","0","0","0"\n"0","0","1","0"\n',
        json.dumps([[0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0]], indent=1),
        "0;-1;0;5;\n1;0;0;0;\n0;0;1;0;\n",
        "0\t-1\t0\t5e0\t1\t0\t0\t0\t0\t0\t1\t0",
    ],
)
def test_a_matrix_as_people_save_it(tmp_path, text):
    (tmp_path / "m.txt").write_bytes(text.encode())
    result = voxcli.voxelize([[1, 2, 3]], voxcli.Grid(1), transform=tmp_path / "m.txt")
    assert result.features.tolist() == [[3, 1, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "0,-1,0,\n1,0,0,\n0,0,1,\n0,0,0,\n",
        "#DIV/0!,-1,0,5\n1,0,0,0\n0,0,1,0\n0,0,0,1\n",
        "n/a,-1,0,5\n1,0,0,0\n0,0,1,0\n0,0,0,1\n",
        "0,(1),0,5\n1,0,0,0\n0,0,1,0\n",
    ],
)
def test_a_matrix_with_doubtful_cells_is_refused(tmp_path, text):
    (tmp_path / "m.txt").write_text(text)
    np.save(tmp_path / "m.npy", np.eye(4, 3))
    for given in (tmp_path / "m.txt", tmp_path / "m.npy", np.eye(4, 3)):
        with pytest.raises(voxcli.VoxcliError):
            voxcli.Voxelizer(voxcli.Grid(1), transform=given)


def test_normals_turn_and_stay_normal_to_a_stretched_surface():
    cloud = voxcli.Cloud(
        dict(zip(("x", "y", "z", "nx", "ny", "nz"), np.float32([[1, 2, 3, 0.6, 0.8, 0]]).T, strict=True))
    )
    turned = voxcli.voxelize(cloud, voxcli.Grid(1), transform="0,-1,0,5,1,0,0,0,0,0,1,0")
    assert_same_bits(turned.features, np.float32([[3, 1, 3, -0.8, 0.6, 0]]))
    stretched = voxcli.voxelize(cloud, voxcli.Grid(1), transform=np.diag([1, 4 / 3, 1, 1]))
    np.testing.assert_allclose(stretched.features[0, 3:], [0.5**0.5, 0.5**0.5, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("stem", "stretched"),
    [("flow_", [1.6, 0.6, 0]), ("v", [1.6, 0.6, 0]), ("tangent_", [1.6, 0.6, 0] / np.sqrt(2.92))],
)
def test_motions_stretch_with_the_cloud_and_tangents_stay_on_it(stem, stretched):
    names = (*"xyz", *(stem + axis for axis in "xyz"))
    cloud = voxcli.Cloud(dict(zip(names, np.float64([[1, 2, 3, 0.8, 0.6, 0]]).T, strict=True)))
    result = voxcli.voxelize(cloud, voxcli.Grid(1), transform=np.diag([2, 1, 1, 1]))
    np.testing.assert_allclose(result.features[0, 3:], stretched, rtol=1e-6)


def test_points_moved_to_utm_keep_their_precision():
    shift = [1, 0, 0, 500_000, 0, 1, 0, 4_000_000, 0, 0, 1, 0]
    result = voxcli.voxelize(
        np.float32([[1 / 64, 0, 0], [3 / 64, 0, 0]]), voxcli.Grid(1 / 32), transform=shift
    )
    assert result.features[:, 0].tolist() == [500_000 + 1 / 64, 500_000 + 3 / 64]


def test_an_unmapped_label_is_named(cli):
    Path("map.yaml").write_text("name: kitti\nlearning_map:\n  10: 1  # car\n")
    ran = cli(*STREET, "--labels", SAMPLES / "street.label", "--label-map", "map.yaml")
    first = next(label for label in np.fromfile(SAMPLES / "street.label", "<u2")[::2] if label != 10)
    assert ran.status == 1 and f"the label {first} is not in" in ran.err
    assert "give --labels" in cli(*STREET, "--label-map", "nuscenes").err


@pytest.mark.parametrize(
    ("name", "raw", "classes"),
    [
        ("semantickitti", [252, 60, 52, 81, 13], [1, 9, 0, 19, 5]),
        ("nuscenes", [31, 17, 6, 16, 30], [0, 4, 7, 3, 16]),
    ],
)
def test_the_benchmarks_own_maps(name, raw, classes):
    points = np.arange(15.0).reshape(5, 3)
    assert voxcli.voxelize(points, voxcli.Grid(1), labels=raw, label_map=name).labels.tolist() == classes


@pytest.mark.parametrize(
    ("scan", "size", "seen"), [("000000", "1224,370", 20_259), ("000001", "1242x375", 18_619)]
)
def test_the_camera_sees_what_openpcdet_keeps(cli, data, scan, size, seen):
    asked = ("--voxel-size", 1, "--camera-view", data / f"kitti/calib/{scan}.txt", "--image-size", size)
    assert cli("voxelize", data / f"lidar/kitti_{scan}.bin", *asked, "--json").json["points_kept"] == seen


def test_a_result_of_steps_loads_whole(tmp_path):
    box = (-np.inf, 0, 0, 1, 1, np.inf)
    result = voxcli.voxelize([[2, 0, 0], [0.5, 0.5, 0.5]], voxcli.Grid(1), drop_box=box, transform=np.eye(4))
    voxcli.save(result, tmp_path / "a.npz")
    assert voxcli.load(tmp_path / "a.npz").meta == result.meta
    assert result.meta["dropped"]["drop_box"] == 1


def test_an_empty_result_names_the_step():
    assert "under --min-range" in voxcli.voxelize([[1, 0, 0]], voxcli.Grid(1), min_range=2).warnings[0]


def test_every_file_that_is_read_is_safe_from_outputs(cli):
    np.save("lab.npy", np.fromfile(SAMPLES / "street.label", "<u4"))
    np.save("m.npy", np.eye(4))
    for flag, name in (("--labels", "lab.npy"), ("--transform", "m.npy")):
        ran = cli("downsample", *STREET[1:], flag, name, "-o", name, "--overwrite")
        assert ran.status == 1 and "is also an input" in ran.err


def test_an_image_size_with_no_camera_is_refused(cli):
    assert "give --camera-view" in cli(*STREET, "--image-size", "1242,375").err
