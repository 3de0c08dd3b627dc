"""The grids that a backbone can take, against torch's own layers."""

from pathlib import Path

import pytest
import yaml
from support import SAMPLES

from voxcli.settings.frameworks.backbones import Backbone

SECOND = {
    "BACKBONE_3D": {"NAME": "VoxelBackBone8x"},
    "MAP_TO_BEV": {"NAME": "HeightCompression", "NUM_BEV_FEATURES": 256},
    "BACKBONE_2D": {"NAME": "BaseBEVBackbone", "LAYER_STRIDES": [1, 2], "UPSAMPLE_STRIDES": [1, 2]},
    "DENSE_HEAD": {"ANCHOR_GENERATOR_CONFIG": []},
}


@pytest.mark.parametrize("levels", [[(2, 1), (2, 2), (2, 4)], [(1, 1), (2, 2)], [(2, 0.5), (2, 1), (2, 2)]])
def test_sizes_are_those_of_real_layers(levels):
    torch = pytest.importorskip("torch")
    for cells in range(24, 70):
        row, sizes = torch.ones(1, 1, cells), set()
        for stride, factor in levels:
            row = torch.conv1d(row, torch.ones(1, 1, 3), stride=stride, padding=1)
            layer, width = (
                (torch.conv_transpose1d, factor) if factor >= 1 else (torch.conv1d, round(1 / factor))
            )
            sizes.add(layer(row, torch.ones(1, 1, width), stride=width).shape[2])
        assert Backbone(levels=levels).takes_across(cells) == (len(sizes) == 1)
        column = torch.ones(1, 1, cells + 1)
        for padding in (1, 1, 0, 0):
            column = torch.conv1d(column, torch.ones(1, 1, 3), stride=2, padding=padding)
        assert Backbone().channels_from(cells) == 128 * column.shape[2]


@pytest.mark.parametrize("command", ["voxelize", "survey", "downsample -o a.ply", "view -o a.png"])
@pytest.mark.parametrize(
    ("box", "words"),
    [
        (
            [-50.2, -40, -3, 50.2, 40, 1],
            "would not match in size; end the range at x = 49 or 50.6, for 992 or 1008 cells",
        ),
        (
            [0, -40, -3, 70.4, 40, 3],
            "60 cells in z, which give the 2D backbone 384 channels, where its config says 256",
        ),
        ([0, -40, -3, 70.4, 40, 1], None),
    ],
)
def test_the_users_own_config(cli, command, box, words):
    steps = [{"NAME": "transform_points_to_voxels", "VOXEL_SIZE": [0.1] * 3}]
    Path("a.yaml").write_text(
        yaml.dump({"DATA_CONFIG": {"POINT_CLOUD_RANGE": box, "DATA_PROCESSOR": steps}, "MODEL": SECOND})
    )
    said = " ".join(cli(*command.split(), SAMPLES / "street.bin", "--config=a.yaml").err.split())
    assert words in said if words else "cells in" not in said


def test_a_shape_that_the_config_repeats(cli):
    layer = {"voxel_size": [0.2, 0.2, 4], "point_cloud_range": [0, -8, -3, 16, 8, 1], "max_num_points": 9}
    model = {
        "voxel_layer": layer,
        "middle_encoder": {"type": "PointPillarsScatter", "output_shape": [80, 96]},
    }
    Path("a.py").write_text(f"model = {model}")
    said = " ".join(cli("voxelize", SAMPLES / "street.bin", "--config=a.py").err.split())
    assert "80 cells in x, and the backbone's output_shape is for 96; end the range at x = 19.2" in said
    assert "cells in y" not in said
