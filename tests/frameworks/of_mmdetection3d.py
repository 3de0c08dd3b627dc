"""What MMDetection3D's own transforms and data preprocessor give for a config."""

import copy
import functools
import importlib
import pickle

import numpy as np
import torch
from frameworks import stand_ins
from frameworks.datasets import IMAGE_SIZES, made
from mmdet3d.datasets import SemanticKittiDataset
from mmdet3d.models.data_preprocessors import Det3DDataPreprocessor, data_preprocessor, voxelize
from mmdet3d.structures import LiDARInstance3DBoxes
from mmdet3d.structures.ops.box_np_ops import remove_outside_points
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

NAME = "MMDetection3D"
_FOR_IMAGES = ("LoadImageFromFile", "Resize", "BEVLoadMultiViewImageFromFiles", "ImageAug3D")

voxelize.voxelization = stand_ins.voxelization
data_preprocessor.dynamic_scatter_3d = stand_ins.dynamic_scatter
init_default_scope("mmdet3d")


def configs(checkout):
    found = [*checkout.glob("configs/*/*.py"), *checkout.glob("projects/*/config*/*.py")]
    return sorted(found)


def read(path):
    return Config.fromfile(path, import_custom_modules=False)


def dataset_of(config):
    """The dataset, if the config makes voxels."""
    preprocessor = config.get("model", {}).get("data_preprocessor", {})
    if config.get("test_dataloader") and (preprocessor.get("voxel") or "voxelize_cfg" in preprocessor):
        return config.test_dataloader.dataset.type


def _for_points(steps):
    kept = [dict(step) for step in steps if step["type"] not in _FOR_IMAGES]
    return [
        {**one, "transforms": _for_points(one["transforms"])} if "transforms" in one else one for one in kept
    ]


@functools.cache
def reduced(root):
    """`velodyne_reduced`, as the converter makes it, away from the files that voxcli gets."""
    reader = importlib.import_module("tools.dataset_converters.kitti_data_utils").get_kitti_image_info
    options = {"label_info": False, "velodyne": True, "calib": True, "image_ids": [0, 1]}
    for info in reader(root / "kitti", **options):
        path, calib = info["point_cloud"]["velodyne_path"], info["calib"]
        points = np.fromfile(root / "kitti" / path, "f4").reshape(-1, 4)
        matrices = calib["R0_rect"], calib["Tr_velo_to_cam"], calib["P2"]
        seen = remove_outside_points(points, *matrices, info["image"]["image_shape"])
        seen.tofile(made(root / "reduced" / path.rpartition("/")[2]))
    return root / "reduced"


def listed(config, root):
    """For each scan: its path, voxcli's other arguments, and the row that the pipeline starts from."""
    dataset = config.test_dataloader.dataset
    folder = root / dataset.type.removesuffix("Dataset").lower()
    if dataset.type == "KittiDataset":
        for name in IMAGE_SIZES:
            own = scan = folder / "training" / "velodyne" / f"{name}.bin"
            if "reduced" in dataset.data_prefix.pts:
                own = reduced(root) / scan.name
            yield scan, {}, {"lidar_points": {"lidar_path": str(own)}}
    elif dataset.type == "WaymoDataset":
        scan = folder / "velodyne" / "0.bin"
        yield scan, {}, {"lidar_points": {"lidar_path": str(scan)}}
    elif dataset.type == "SemanticKittiDataset":
        scan = folder / "sequences" / "00" / "velodyne" / "000000.bin"
        labels = scan.parent.parent / "labels" / "000000.label"
        mapping = SemanticKittiDataset.get_seg_label_mapping(None, dataset.metainfo)
        row = {"pts_semantic_mask_path": str(labels), "seg_label_mapping": mapping}
        yield scan, {"labels": labels}, {"lidar_points": {"lidar_path": str(scan)}, **row}
    else:
        (row,) = pickle.loads((folder / "mmdetection3d.pkl").read_bytes())["data_list"]
        (scan,) = folder.rglob(row["lidar_points"]["lidar_path"])
        yield (
            scan,
            {"infos": folder / "mmdetection3d.pkl"},
            {**row, "lidar_points": {"lidar_path": str(scan)}},
        )


def opened(config):
    """A function from a row to the model's arrays, under voxcli's names."""
    pipeline = Compose(_for_points(config.test_dataloader.dataset.pipeline))
    settings = {key: value for key, value in config.model.data_preprocessor.items() if key != "type"}
    fused = settings.pop("voxelize_cfg", None)
    preprocessor = Det3DDataPreprocessor(**settings).eval()

    def arrays(row):
        packed = pipeline({**copy.deepcopy(row), "box_type_3d": LiDARInstance3DBoxes, "bbox3d_fields": []})
        (packed,) = packed if isinstance(packed, list) else [packed]
        points, sample = packed["inputs"]["points"], packed["data_samples"]
        if fused:  # BEVFusion has an operator of its own, whose columns are x, y, z
            grid = fused.voxel_size, fused.point_cloud_range, fused.max_num_points, fused.max_voxels[1]
            voxels, cells, counts = stand_ins.voxelization(points, *grid)
            return {"voxels": voxels, "coords": cells.flip(1), "counts": counts}
        out = preprocessor.voxelize([points], [sample])
        cells = out["coors"][:, 1:] if preprocessor.batch_first else out["coors"][:, :3]
        if preprocessor.voxel_type == "hard":
            beside = {"points": points} if "points_encoder" in config.model else {}
            return {"voxels": out["voxels"], "coords": cells, "counts": out["num_points"], **beside}
        if preprocessor.voxel_type == "minkunet":
            found = {"features": out["voxels"], "coords": cells, "point_to_voxel": sample.point2voxel_map}
            return found | {"labels": sample.gt_pts_seg.voxel_semantic_mask}
        return {"points": out["voxels"], "point_coords": cells}

    return arrays


def samples(config, root):
    arrays = opened(config)
    for scan, arguments, row in listed(config, root):
        yield scan, arguments, {name: torch.as_tensor(one).numpy() for name, one in arrays(row).items()}
