"""`survey --boxes`."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from voxcli.sources.boxes import files

pytestmark = pytest.mark.slow

GRID = "--voxel-size=1", "--range=0,0,0,10,10,2", "--jobs=1", "--json"
POINTS = [(1.2, 1.5, 0.5), (2.2, 1.5, 0.5), (2.3, 1.5, 0.5), (6.5, 6.5, 0.5), (20, 0, 0)]
BOXES = [
    (2, 1.5, 0.5, 1, 3, 1, 1.57, "Car"),
    (2.5, 1.5, 0.5, 1, 1, 1, 0, "[b]Rider"),  # within the car
    (6.5, 6.5, 0.5, 1, 1, 1, 0, "Car"),
    (20, 0, 0, 1, 1, 1, 0, "Car"),
    (8, 1, 1, 1, 1, 1, 0, "Car"),
]
TEXT = "".join(" ".join(map(str, box)) + "\n" for box in BOXES)
EXPECTED = {
    "Car": {
        "boxes": 4,
        "without_points": 1,
        "without_voxels": 2,
        "causes": {"max_voxels": 1, "out_of_range": 1},
        "voxels": {"min": 2, "median": 2, "max": 2},
    },
    "[b]Rider": {
        "boxes": 1,
        "without_points": 0,
        "without_voxels": 0,
        "causes": {},
        "voxels": dict.fromkeys(("min", "median", "max"), 1),
    },
}


@pytest.fixture
def survey(cli):
    for folder in ("set/points", "set/labels"):
        Path(folder).mkdir(parents=True)
    np.save("set/points/0.npy", np.float32(POINTS))

    def run(text=TEXT, *more):
        Path("set/labels/0.txt").write_bytes(text.encode())
        return cli("survey", "set/points", *GRID, "--max-voxels=2", "--boxes=auto", *more)

    return run


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n\r\n"),
        "My boxes\nx,y,z,dx,dy,dz,yaw,class\n" + TEXT.replace(" ", ",") + ",,,,,,,\n",
        TEXT.replace(" ", ";").replace(".", ","),
        "# made by hand\n" + TEXT.replace(" ", "\t").replace("\n", "\t0.9\n"),
    ],
)
def test_objects_by_class(survey, text):
    assert survey(text).json["grids"][0]["objects"] == EXPECTED


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 2 3", "has 3 values"),
        ("1 10 3 1 4 2 2 0.5", "its class is 0.5"),
        ("1 2 3 1 1 1 90 Car", "its heading is 90"),
        ("1 2 3 1 x 1 0 Car", "has 'x'"),
        ("1 2 3 1 -1 1 0 Car", "the box has a negative"),
        ("nan 2 3 1 1 1 0 Car", "the box has a number"),
    ],
)
def test_a_malformed_box(survey, line, words):
    ran = survey(f"{TEXT}\n{line}\n")
    assert ran.status == 1 and f"0.txt: line 7: {words}" in " ".join(ran.err.split())


def test_columns_in_another_order_are_refused(survey):
    assert "its columns are" in " ".join(survey("cx cy cz w l h yaw class\n" + TEXT).err.split())


def test_names_stay_text(survey, cli):
    survey()
    assert "[b]Rider" in cli("survey", "set/points", *GRID[:3], "--boxes=set/labels").out


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("framework", ["OpenPCDet", "OpenPCDet's custom", "MMDetection3D"])
def test_the_boxes_of_infos(survey, framework, protocol):
    rows, names = np.float32([box[:7] for box in BOXES]), np.array([box[7] for box in BOXES])
    numbers = {"Car": 0, "[b]Rider": 1}
    instances = [{"bbox_3d": list(box[:7]), "bbox_label_3d": numbers[box[7]]} for box in BOXES]
    infos = {
        "OpenPCDet": [
            {"lidar_path": "a/0.npy", "gt_boxes": np.pad(rows, ((0, 0), (0, 2))), "gt_names": names}
        ],
        "OpenPCDet's custom": [
            {"point_cloud": {"lidar_idx": "0"}, "annos": {"name": names, "gt_boxes_lidar": rows}}
        ],
        "MMDetection3D": {
            "metainfo": {"dataset": "nuscenes", "categories": numbers},
            "data_list": [{"lidar_points": {"lidar_path": "0.npy"}, "instances": instances}],
        },
    }
    Path("infos.pkl").write_bytes(pickle.dumps(infos[framework], protocol))
    report = survey("", "--infos=infos.pkl").json
    assert report["grids"][0]["objects"] == EXPECTED and not report["warnings"]


def test_an_array_of_boxes(survey, cli):
    np.save("boxes.npy", [(*box[:7], 1 + (box[7] != "Car")) for box in BOXES])
    objects = cli("survey", "set/points", *GRID, "--max-voxels=2", "--boxes=boxes.npy").json["grids"][0][
        "objects"
    ]
    assert list(objects.items()) == list(zip("12", EXPECTED.values(), strict=True))


def test_kitti_labels(cli, data):
    """Against the points that the camera's own frame puts in the pedestrian's box."""
    shutil.copytree(data / "kitti", "k", copy_function=shutil.copyfile)
    Path("k").chmod(0o755)
    Path("k/velodyne").mkdir()
    shutil.copyfile(data / "lidar/kitti_000000.bin", "k/velodyne/000000.bin")
    calibration = dict(
        line.split(":") for line in Path("k/calib/000000.txt").read_text().splitlines() if line
    )
    turn, mount = (
        np.float64(calibration[key].split()).reshape(3, -1) for key in ("R0_rect", "Tr_velo_to_cam")
    )
    height, width, length, *bottom, yaw = map(float, Path("k/label_2/000000.txt").read_text().split()[8:15])
    points = np.fromfile("k/velodyne/000000.bin", "f4").reshape(-1, 4)[:, :3]
    x, y, z = ((points @ mount[:, :3].T + mount[:, 3]) @ turn.T - bottom).T
    inside = (abs(x * np.cos(yaw) - z * np.sin(yaw)) <= length / 2) & (
        abs(x * np.sin(yaw) + z * np.cos(yaw)) <= width / 2
    )
    inside &= (y <= 0) & (y >= -height)
    objects = cli("survey", "k", "--boxes=auto", "--voxel-size=0.005", "--json").json["grids"][0]["objects"]
    assert (
        objects["Pedestrian"]["voxels"]["max"] == pytest.approx(inside.sum(), rel=0.03) and inside.sum() > 300
    )


@pytest.mark.parametrize(
    ("extras", "score"), [("", None), (" 1", 1), (" 0.5 17 3", 0.5), (" 0 Zq-8x_", None), (" Zq-8x_", None)]
)
def test_kitti_labels_with_more_values_and_many_boxes(data, tmp_path, extras, score):
    labels, calibration = data / "kitti/label_2/000000.txt", str(data / "kitti/calib/000000.txt")
    (tmp_path / "a.txt").write_text(f"{labels.read_text().strip()}{extras}\n" * 13_000)
    plain, boxes = (files.read(str(path), "a.bin", calibration) for path in (labels, tmp_path / "a.txt"))
    assert boxes.scores == (score,) * 13_000
    np.testing.assert_allclose(boxes.rows, plain.rows.repeat(13_000, 0))


@pytest.mark.parametrize("text", ["Car 1 2\n" + TEXT, "no boxes here\n"])
def test_a_malformed_first_line(survey, text):
    assert "line 1: has 3 values" in " ".join(survey(text).err.split())


def test_each_scan_has_its_own_boxes(survey, cli):
    survey()
    shutil.copytree("set/points", "set/points/more")
    assert "boxes of both" in " ".join(cli("survey", "set/points", *GRID, "--boxes=set/labels").err.split())
    Path("set/points/more/0.npy").rename("set/points/more/1.npy")
    row = {"lidar_path": "0.npy", "gt_boxes": np.ones((1, 7)), "gt_names": ["Car"]}
    Path("infos.pkl").write_bytes(pickle.dumps([row]))
    report = survey("", "--infos=infos.pkl").json
    assert report["surveyed"] == 1 and "lists 1 of 2 scans" in report["warnings"][0]
