import itertools

import numpy as np
import plyfile
import pytest
from view.markers import CELLS, COLOURS, UTM, write_markers

from voxcli.view import mesh


@pytest.mark.parametrize(("shift", "size"), [((0, 0, 0), 1), (UTM, 0.02)])
def test_the_mesh_is_closed_coloured_cubes_in_world_coordinates(draw, tmp_path, monkeypatch, shift, size):
    monkeypatch.setattr(mesh, "_CUBES_AT_ONCE", 3)
    cloud = write_markers(tmp_path / "markers.ply", shift, size)
    cubes = plyfile.PlyData.read(draw(cloud, "--voxel-size", size, to="cubes.ply"))
    xyz = (np.column_stack([cubes["vertex"][axis] for axis in "xyz"]) - shift) / size
    rgb = np.column_stack([cubes["vertex"][channel] for channel in ("red", "green", "blue")])
    faces = np.stack(cubes["face"]["vertex_indices"])
    assert np.abs(xyz - xyz.round()).max() < 1e-6
    for name, cell in CELLS.items():
        own = (rgb == COLOURS[name]).all(axis=1)
        assert set(map(tuple, xyz[own].round() - cell)) == set(itertools.product((0, 1), repeat=3))
        # The signed volume is right only if the surface is closed and every face looks outwards.
        assert np.linalg.det(xyz[faces[own[faces[:, 0]]]] + (3, 5, 7)).sum() / 6 == pytest.approx(1, abs=1e-4)


def test_paraview_gets_whole_cubes_at_utm_coordinates(cli, tmp_path, monkeypatch):
    reader = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLPolyDataReader()
    from vtkmodules.util.numpy_support import vtk_to_numpy

    monkeypatch.setattr(mesh, "_CUBES_AT_ONCE", 3)
    job = "view", write_markers(tmp_path / "markers.ply", UTM, 0.02), "--voxel-size", 0.02, "-o"
    assert "name it .vtp for ParaView" in cli(*job, "cubes.ply").err
    assert cli(*job, "cubes.vtp").err == ""
    reader.SetFileName("cubes.vtp")
    reader.Update()
    cubes = reader.GetOutput()
    xyz = (vtk_to_numpy(cubes.GetPoints().GetData()) - UTM) / 0.02
    rgb, faces = map(
        vtk_to_numpy, (cubes.GetPointData().GetScalars(), cubes.GetPolys().GetConnectivityArray())
    )
    for name, cell in CELLS.items():
        own = xyz[(rgb == COLOURS[name]).all(axis=1)]
        np.testing.assert_allclose([own.min(axis=0), own.max(axis=0) - 1], [cell, cell], atol=1e-6)
    assert np.linalg.det(xyz[faces.reshape(cubes.GetNumberOfPolys(), 3)]).sum() / 6 == pytest.approx(4)
