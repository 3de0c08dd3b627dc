"""From a prediction for each voxel to a classified LAS, or to SemanticKITTI's labels."""

from pathlib import Path

import laspy
import numpy as np
import pytest

import voxcli

# The `learning_map_inv` of SemanticKITTI's development kit.
RAW = [0, 10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81]


@pytest.mark.parametrize(
    "name", ["forest/megaplot.laz", "las/extrabytes.las", "las/1_4_w_evlr.las", "las/autzen_trim.laz"]
)
def test_a_classified_las_differs_only_in_its_classes(cli, data, name):
    cloud = voxcli.read(data / name)
    result = voxcli.voxelize(cloud, voxcli.Grid(5), point_map=True)
    classes = result.to_points(np.arange(len(result)) % 7)
    assert voxcli.write(cloud.with_fields({"Classification": classes}), "a.laz") == ()
    before, after = laspy.read(data / name), laspy.read("a.laz")
    assert cloud["classification"].tolist() == list(before.classification)
    before.classification = classes
    assert after.points.array.tobytes() == before.points.array.tobytes()
    for key in ("version", "point_format", "uuid", "file_source_id", "system_identifier"):
        assert getattr(after.header, key) == getattr(before.header, key)
    assert (after.header.scales == before.header.scales).all() and (
        after.header.offsets == before.header.offsets
    ).all()
    assert after.header.parse_crs() == before.header.parse_crs()


def test_classes_that_the_point_format_cannot_hold(cli, data):
    cloud = voxcli.read(data / "las/simple1_1.las")
    with pytest.raises(voxcli.DataError, match="classes from 0 to 255"):
        voxcli.write(cloud.with_fields({"classification": np.resize([2, 40, -1], len(cloud))}), "a.las")
    assert not Path("a.las").exists()


def test_with_fields_checks_the_length_and_takes_tensors():
    torch = pytest.importorskip("torch")
    cloud = voxcli.Cloud(dict.fromkeys("xyz", np.zeros(2)))
    assert type(cloud.with_fields({"label": torch.tensor([1, 2])})["label"]) is np.ndarray
    with pytest.raises(voxcli.DataError, match="one value per point"):
        cloud.with_fields({"label": [1, 2, 3]})


def test_the_benchmarks_map_is_undone(cli):
    assert voxcli.write(np.arange(20), "a.label", label_map="semantickitti") == ()
    assert np.fromfile("a.label", "<u4").tolist() == RAW
    with pytest.raises(voxcli.DataError, match="labels 15, 16"):
        voxcli.write([3], "b.label", label_map="nuscenes")


def test_a_real_scans_labels_come_back(cli, data):
    folder = data / "semantickitti/sequences/00"
    cloud = voxcli.read(folder / "velodyne/000000.bin", labels=folder / "labels/000000.label")
    voxcli.write(cloud, "a.label")
    assert (
        np.fromfile("a.label", "<u4") == np.fromfile(folder / "labels/000000.label", "<u4") & 0xFFFF
    ).all()


def test_instances_go_above_the_classes(cli):
    cloud = voxcli.Cloud({**dict.fromkeys("xyz", np.zeros(2)), "label": [10.0, 40.0], "instance": [3, 0]})
    voxcli.write(cloud, "a.label")
    assert np.fromfile("a.label", "<u2").tolist() == [10, 3, 40, 0]


def test_a_map_of_ones_own(cli):
    Path("map.yaml").write_text("learning_map: {5: 1, 7: 1, 9: 2}\n")
    with pytest.raises(voxcli.DataError, match="stands for the labels 5, 7"):
        voxcli.write([1, 2], "a.label", label_map="map.yaml")
    assert not Path("a.label").exists()
    Path("map.yaml").write_text("learning_map: {5: 1, 7: 1, 9: 2}\nlearning_map_inv: {1: 7, 2: 9}\n")
    assert voxcli.write([1, 2], "b.label", label_map="map.yaml") == ()
    assert np.fromfile("b.label", "<u4").tolist() == [7, 9]


@pytest.mark.parametrize(
    ("labels", "label_map", "words"),
    [
        ([1, -1], None, "holds -1"),
        ([0.5], None, "holds 0.5"),
        (np.ones((5, 20)), None, "argmax"),
        ([40], "semantickitti", "no class 40"),
        (voxcli.Cloud(dict.fromkeys("xyz", np.zeros(2))), None, "no field named label"),
    ],
)
def test_what_is_no_label(cli, labels, label_map, words):
    with pytest.raises(voxcli.DataError, match=words):
        voxcli.write(labels, "a.label", label_map=label_map)
    assert not list(Path().iterdir())
