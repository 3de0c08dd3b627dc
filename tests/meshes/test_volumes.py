"""`.binvox`, `.vox` and `.vti`, read back by other libraries."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES

import voxcli
from voxcli import Grid

KNOT, ROOM = SAMPLES / "shapes/knot.ply", SAMPLES / "room.ply"
RESULTS = {
    "solid": lambda: voxcli.voxelize(KNOT, Grid(resolution=50), mesh="solid"),
    "fitted": lambda: voxcli.voxelize(ROOM, Grid(0.07), reduce="mean", order="xyz", rounding="nearest"),
    "hard": lambda: voxcli.voxelize(ROOM, Grid(0.25), max_voxels=99, features="z"),
    "empty": lambda: voxcli.voxelize(ROOM, Grid(1, (9, 9, 9, 12, 11, 10))),
}


@pytest.fixture(params=RESULTS)
def result(request):
    return RESULTS[request.param]()


def in_order(points):
    return np.array(sorted(np.round(points, 5).tolist())).reshape(-1, 3)


def test_binvox(result):
    trimesh = pytest.importorskip("trimesh")
    voxcli.save(result, "a.binvox")
    with open("a.binvox", "rb") as file:
        stored = trimesh.exchange.binvox.parse_binvox(file)
    side = max(result.spatial_shape)
    assert list(stored.shape) == [side] * 3
    matrix = trimesh.voxel.runlength.rle_to_dense(stored.rle_data).reshape(stored.shape).transpose(0, 2, 1)
    centres = (np.argwhere(matrix) + 0.5) / side * stored.scale + stored.translate
    np.testing.assert_allclose(in_order(centres), in_order(result.centers()), atol=2e-5)
    assert not len(result) or (trimesh.load("a.binvox").matrix == matrix).all()


def test_vox(result):
    parser = pytest.importorskip("pyvox.parser")
    warnings, stored = voxcli.save(result, "a.vox"), parser.VoxParser("a.vox").parse()
    (model,) = stored.models
    assert list(model.size) == result.meta["grid"]["shape"]
    assert [list(voxel[:3]) for voxel in model.voxels] == result.cells().tolist()
    assert all(voxel.c for voxel in model.voxels)
    if (colours := result.colours()) is not None and len(result):
        found = np.array([stored.palette[voxel.c - 1][:3] for voxel in model.voxels])
        is_reduced = len(np.unique(colours, axis=0)) > 255
        assert np.abs(found - colours)[result.counts > 0].max() <= 24 * is_reduced
        assert any("255 colours" in line for line in warnings) == is_reduced


def read_vti(path):
    reader = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLImageDataReader()
    from vtkmodules.util.numpy_support import vtk_to_numpy

    reader.SetFileName(path)
    reader.Update()
    image = reader.GetOutput()
    cells, shape = image.GetCellData(), np.subtract(image.GetDimensions(), 1)[::-1]
    places = range(cells.GetNumberOfArrays())
    return image, {cells.GetArrayName(n): vtk_to_numpy(cells.GetArray(n)).reshape(shape) for n in places}


def test_vti(result, monkeypatch):
    monkeypatch.setattr("voxcli.operations.voxelize.volumes.vti._PART_ROWS", 5000)
    voxcli.save(result, "a.vti")
    image, arrays = read_vti("a.vti")
    assert list(arrays) == ["occupied", "count", *result.meta["fields"]]
    x, y, z = result.cells().T
    for name, values in zip(arrays, (np.ones(len(x)), result.counts, *result.features.T), strict=True):
        np.testing.assert_array_equal(arrays[name][z, y, x], values)
        assert np.count_nonzero(arrays[name]) == np.count_nonzero(values)
    np.testing.assert_allclose(
        (result.cells() + 0.5) * image.GetSpacing() + image.GetOrigin(), result.centers()
    )


def test_a_vti_keeps_labels_and_odd_names():
    odd = {name: np.float32([1, 2]) for name in ("x", "y", "z", 'a<"&b', "count", "é\0")}
    voxcli.save(voxcli.voxelize(voxcli.Cloud(odd), Grid((1, 2, 0.5)), labels=np.int16([-3, 7])), "a.vti")
    arrays = read_vti("a.vti")[1]
    assert list(arrays) == ["occupied", "count", "label", "x", "y", "z", 'a<"&b', "count_", "é_"]
    assert arrays["label"][arrays["occupied"] > 0].tolist() == [-3, 7]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["binvox", "vox", "vti"])
def test_every_strategy_writes_the_same_and_info_describes_it(every_strategy, cli, suffix):
    every_strategy("voxelize", ROOM, "--resolution", 70, output=f"a.{suffix}")
    facts = cli("info", f"out/a.{suffix}", "--json").json
    assert (facts["format"], facts["cells"]) == (suffix, [70] * 3)
    assert suffix == "vox" or facts["extent"] == pytest.approx([5] * 3, abs=0.03)


@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        ("vox", ("--resolution", 257)),
        ("vox", ("--voxel-size", 0.01)),
        ("vox", ("--voxel-size", 0.01, "--range", "0,0,0,6,6,3")),
        ("vox", ("--voxel-size", "0.1,0.1,0.2")),
        ("binvox", ("--voxel-size", "0.1,0.1,inf")),
        ("binvox", ("--resolution", 5000)),
        ("vti", ("--voxel-size", 0.001)),
    ],
)
def test_a_grid_that_does_not_fit_gets_one_that_does(cli, monkeypatch, suffix, flags):
    ran = cli("voxelize", ROOM, *flags, "-o", f"a.{suffix}")
    assert ran.status == 2 and not list(Path().iterdir())
    advice = re.search(r"give (--\S+) ([\d.]+)", ran.err).groups()
    monkeypatch.setattr(f"voxcli.operations.voxelize.volumes.{suffix}.write", lambda *_: ())
    report = cli("voxelize", ROOM, *advice, *flags[2:], "-o", f"a.{suffix}", "--json").json
    assert suffix != "vox" or "," in str(flags[1]) or 250 < max(report["grid"]["shape"]) <= 256
