"""A cloud's fields are 1-D and equally long, however the cloud came to be."""

import pickle

import numpy as np
import pytest

import voxcli
from voxcli import Cloud, DataError
from voxcli.cloud import Columns, Sensors


def xyz(points=1000):
    return {axis: np.arange(points, dtype="f4") for axis in "xyz"}


CALLS = {
    "downsample": lambda cloud, _: voxcli.downsample(cloud, 1),
    "voxelize": lambda cloud, _: voxcli.voxelize(cloud, voxcli.Grid(1)),
    "a list": lambda cloud, _: voxcli.voxelize([cloud], voxcli.Grid(1)),
    "occupancy": lambda cloud, _: voxcli.occupancy(cloud, voxcli.Grid(100)),
    "write": lambda cloud, folder: voxcli.write(cloud, folder / "a.ply"),
}
BAD_FIELDS = [
    (np.ones(10), "'intensity' has 10 values but 'x' has 1,000"),
    (np.ones(1001), "'intensity' has 1,001 values"),
    (np.ones(1), "'intensity' has 1 values"),  # NumPy would broadcast it
    ([1, 2], "'intensity' has 2 values"),
    (np.ones((1000, 1)), r"'intensity' has shape \[1000, 1\]"),
    (3.0, r"'intensity' has shape \[\]"),
    ([[1], [2, 3]], "'intensity' has rows of different lengths"),
]


@pytest.mark.parametrize(("values", "message"), BAD_FIELDS)
def test_a_bad_field_is_named(values, message):
    with pytest.raises(DataError, match=message):
        Cloud({"intensity": values, **xyz()})
    with pytest.raises(DataError, match=message):
        Cloud(xyz()).with_fields({"intensity": values})


def test_fields_that_are_all_tables_are_refused():
    with pytest.raises(DataError, match=r"'x' has shape \[4, 2\]"):
        Cloud(dict.fromkeys("xyz", np.ones((4, 2))))


@pytest.mark.parametrize("shape", [(4,), (4, 2)])
def test_a_table_needs_a_column_for_each_name(shape):
    with pytest.raises(DataError, match="cannot hold the fields x, y, z"):
        Cloud(Columns(np.ones(shape), "xyz"))


def test_tensor_fields_are_checked_and_kept():
    torch = pytest.importorskip("torch")
    cloud = Cloud(dict.fromkeys("xyz", values := torch.ones(4)))
    assert cloud["x"] is values
    with pytest.raises(DataError, match="'z' has 3 values"):
        cloud.with_fields({"z": values[:3]})


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("pickled", [False, True])
def test_a_dict_that_changed_later_is_refused_when_used(call, pickled, tmp_path):
    cloud = Cloud(fields := xyz())
    fields["intensity"] = np.ones(10, "f4")
    with pytest.raises(DataError, match="'intensity' has 10 values"):
        call(pickle.loads(pickle.dumps(cloud)) if pickled else cloud, tmp_path)


def test_a_dict_may_be_filled_later():
    cloud = Cloud(fields := {})
    fields.update(xyz(2), intensity=[3.0, 5.0])
    assert voxcli.downsample(cloud, 10).cloud["intensity"].tolist() == [4]


def test_lists_become_arrays():
    cloud = Cloud({"x": [0.25, 0.75, 1.5], "y": (0, 0, 0), "z": np.zeros(3)})
    assert voxcli.downsample(cloud, 1).cloud["x"].tolist() == [0.5, 1.5]


def test_a_data_frame_serves_as_the_fields():
    frame = pytest.importorskip("pandas").DataFrame(xyz(3))
    assert voxcli.voxelize(Cloud(frame), voxcli.Grid(2)).counts.tolist() == [2, 1]


@pytest.mark.parametrize("name", ["downsample", "voxelize", "occupancy"])
@pytest.mark.parametrize("axis", "xyz")
def test_a_missing_coordinate_is_named(name, axis):
    cloud = Cloud({own: values for own, values in xyz().items() if own != axis})
    with pytest.raises(DataError, match=f"no field named '{axis}'"):
        CALLS[name](cloud, None)


@pytest.mark.parametrize("shape", [(999,), (1000, 1)])
def test_each_point_needs_one_sensor(shape):
    with pytest.raises(DataError, match=r"sensors\.which has shape"):
        Cloud(xyz(), sensors=Sensors(np.zeros((2, 3)), np.zeros(shape, int)))


@pytest.mark.parametrize("which", [[0, 0, 2], [0, -1, 0]])
def test_a_sensor_that_is_not_there_is_refused_when_used(which):
    cloud = Cloud(xyz(3), sensors=Sensors(np.zeros((2, 3)), np.array(which, int)))
    with pytest.raises(DataError, match=r"sensors\.which"):
        voxcli.voxelize(cloud, voxcli.Grid(1), min_range=1)
