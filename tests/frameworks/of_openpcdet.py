"""What OpenPCDet's own dataset classes and dynamic encoders give for a config."""

import contextlib
import pickle

import numpy as np
import torch
from easydict import EasyDict
from frameworks.datasets import IMAGE_SIZES
from pcdet import datasets
from pcdet.config import cfg_from_yaml_file
from pcdet.models.backbones_3d import vfe

NAME = "OpenPCDet"


def configs(checkout):
    return sorted(checkout.glob("tools/cfgs/*_models/**/*.yaml"))


def read(path):
    with contextlib.chdir(next(folder for folder in path.parents if folder.name == "tools")):
        return cfg_from_yaml_file(path, EasyDict())


def dataset_of(config):
    """The dataset, if the config makes voxels."""
    steps = [step.NAME for step in config.DATA_CONFIG.DATA_PROCESSOR]
    return config.DATA_CONFIG.DATASET if any("to_voxels" in step for step in steps) else None


def opened(config, root):
    """The dataset's object, the scans that it lists, and voxcli's other arguments."""
    data, name = config.DATA_CONFIG, config.DATA_CONFIG.DATASET
    folder = root / name.removesuffix("Dataset").lower()
    dataset = object.__new__(datasets.__all__[name])  # their constructors want the whole dataset
    datasets.DatasetTemplate.__init__(dataset, data, config.CLASS_NAMES, False, folder)
    dataset.use_camera = dataset.use_shared_memory = False
    dataset.data_processor.data_processor_queue = [
        step for step in dataset.data_processor.data_processor_queue if "image" not in step.func.__name__
    ]
    if name == "KittiDataset":
        dataset.root_split_path = folder / "training"
        dataset.kitti_infos = [
            {"point_cloud": {"lidar_idx": scan}, "image": {"image_shape": size[::-1]}}
            for scan, size in IMAGE_SIZES.items()
        ]
        return dataset, [folder / "training" / "velodyne" / f"{scan}.bin" for scan in IMAGE_SIZES], {}
    if name == "WaymoDataset":
        dataset.data_path = folder
        dataset.infos = [{"point_cloud": {"lidar_sequence": "segment", "sample_idx": 0}, "frame_id": ""}]
        return dataset, [folder / "segment" / "0000.npy"], {}
    if name == "CustomDataset":
        dataset.custom_infos, dataset.sample_id_list = [{"point_cloud": {"lidar_idx": "0"}}], ["0"]
        return dataset, [folder / "points" / "0.npy"], {}
    if name == "ONCEDataset":
        from pcdet.datasets.once.once_toolkits import Octopus

        dataset.toolkits = object.__new__(Octopus)
        dataset.toolkits.data_root = folder / "data"
        dataset.once_infos = [{"frame_id": "0", "sequence_id": "0"}]
        return dataset, [folder / "data" / "0" / "lidar_roof" / "0.bin"], {}
    dataset.infos = pickle.loads((folder / "openpcdet.pkl").read_bytes())
    return dataset, [folder / dataset.infos[0]["lidar_path"]], {"infos": folder / "openpcdet.pkl"}


def samples(config, root):
    """For each scan: its path, voxcli's other arguments, and the model's arrays under voxcli's names."""
    dataset, scans, arguments = opened(config, root)
    for number, scan in enumerate(scans):
        sample = dataset[number]
        if "voxels" in sample:
            arrays = {"voxels": "voxels", "coords": "voxel_coords", "counts": "voxel_num_points"}
            arrays = {name: sample[key] for name, key in arrays.items()}
        else:
            arrays = _encoded(config, dataset, sample["points"])
        if "PFE" in config.MODEL or "voxels" not in sample:
            arrays["points"] = sample["points"]
        yield scan, arguments, arrays


@torch.no_grad()
def _encoded(config, dataset, points):
    encoder = vfe.__all__[config.MODEL.VFE.NAME](
        model_cfg=config.MODEL.VFE,
        num_point_features=points.shape[1],
        voxel_size=dataset.voxel_size,
        grid_size=dataset.grid_size,
        point_cloud_range=dataset.point_cloud_range,
    )
    out = encoder.eval()({"batch_size": 1, "points": torch.from_numpy(np.pad(points, ((0, 0), (1, 0))))})
    cells = out.get("voxel_coords", out.get("pillar_coords"))[:, 1:].numpy()
    means = {"features": out["voxel_features"].numpy()} if config.MODEL.VFE.NAME == "DynMeanVFE" else {}
    return {"coords": np.pad(cells, ((0, 0), (3 - cells.shape[1], 0))), **means}
