"""Fields are recognised under the names that other tools give them."""

import pytest

from voxcli.support import meanings


@pytest.mark.parametrize(
    "triple",
    [
        ("nx", "ny", "nz"),
        ("normal_x", "normal_y", "normal_z"),
        ("NormalX", "NormalY", "NormalZ"),
        ("scalar_Nx", "scalar_Ny", "scalar_Nz"),
        ("nor:normalX", "nor:normalY", "nor:normalZ"),
        ("normal_0", "normal_1", "normal_2"),
        ("velocity_x", "velocity_y", "velocity_z"),
        ("x_t", "y_t", "z_t"),
    ],
)
def test_directions(triple):
    assert meanings.directions(["x", "y", "z", "red", "green", "blue", *reversed(triple)]) == [triple]
    assert meanings.directions(["x", "y", "z", *triple[:2]]) == []


def test_groups_and_flags():
    names = ["R", "G", "B", "alpha", "qx", "qy", "qz", "qw", "isColorInvalid", "isIntensityInvalid"]
    assert meanings.groups(names) == [("R", "G", "B", "alpha"), ("qw", "qx", "qy", "qz")]
    assert meanings.invalid_flags(names) == {"isColorInvalid": ("R", "G", "B")}
