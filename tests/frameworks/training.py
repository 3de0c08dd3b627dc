"""The frameworks' training datasets, on the real scans.

The objects to paste are cut from those scans at random, and so are made up. So are nuScenes' own boxes.
"""

import copy
import importlib
import pickle
import sys
import types

import numpy as np
from frameworks import compiled, datasets, stand_ins

_OBJECTS = 150  # of each class
_SIZES = {"Car": (3.9, 1.6, 1.5), "Pedestrian": (0.8, 0.6, 1.7), "Cyclist": (1.8, 0.6, 1.7)}
_SIZES |= {"car": (4.6, 1.9, 1.7), "pedestrian": (0.7, 0.7, 1.8), "traffic_cone": (0.4, 0.4, 1)}
_SIZES |= dict.fromkeys(("truck", "construction_vehicle", "bus", "trailer"), (8, 2.7, 3.2))
_SIZES |= dict.fromkeys(("barrier", "motorcycle", "bicycle"), (1.9, 0.7, 1.3))

# By name: the checkout, and the config in it.
CONFIGS = {
    "KITTI PointPillars, OpenPCDet": ("OpenPCDet", "tools/cfgs/kitti_models/pointpillar.yaml"),
    "KITTI SECOND, OpenPCDet": ("OpenPCDet", "tools/cfgs/kitti_models/second.yaml"),
    "KITTI PV-RCNN, OpenPCDet": ("OpenPCDet", "tools/cfgs/kitti_models/pv_rcnn.yaml"),
    "KITTI PointRCNN, OpenPCDet": ("OpenPCDet", "tools/cfgs/kitti_models/pointrcnn.yaml"),
    "nuScenes CenterPoint, OpenPCDet": (
        "OpenPCDet",
        "tools/cfgs/nuscenes_models/cbgs_voxel0075_res3d_centerpoint.yaml",
    ),
    "nuScenes PointPillars, OpenPCDet": ("OpenPCDet", "tools/cfgs/nuscenes_models/cbgs_pp_multihead.yaml"),
    "KITTI PointPillars, MMDetection3D": (
        "mmdetection3d",
        "configs/pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py",
    ),
    "KITTI SECOND, MMDetection3D": (
        "mmdetection3d",
        "configs/second/second_hv_secfpn_8xb6-80e_kitti-3d-3class.py",
    ),
    "ScanNet PTv3, Pointcept": ("Pointcept", "configs/scannet/semseg-pt-v3m1-0-base.py"),
    "ScanNet SpUNet, Pointcept": ("Pointcept", "configs/scannet/semseg-spunet-v1m1-0-base.py"),
    "SemanticKITTI SpUNet, Pointcept": ("Pointcept", "configs/semantic_kitti/semseg-spunet-v1m1-0-base.py"),
}


def install(checkouts, root):
    """`checkouts` has each one's folder by its name. A spawned worker must call this too."""
    stand_ins.install(*checkouts.values())
    for module, name in (
        ("roiaware_pool3d.roiaware_pool3d_cuda", "points_in_boxes_cpu"),
        ("iou3d_nms.iou3d_nms_cuda", "boxes_iou_bev_cpu"),
    ):
        routine = compiled.routine(name, checkouts["OpenPCDet"], root)
        setattr(importlib.import_module(f"pcdet.ops.{module}"), name, routine)
    if "Pointcept" in checkouts:  # its package of datasets would import every dataset's tools
        package = sys.modules["pointcept.datasets"] = types.ModuleType("pointcept.datasets")
        package.__path__ = [str(checkouts["Pointcept"] / "pointcept" / "datasets")]


def _boxes(random, points, names, ground):
    """At places where the scan has points."""
    far = points[(np.hypot(points[:, 0], points[:, 1]) > 8) & (np.abs(points[:, :2]).max(1) < 50)]
    sizes = np.array([_SIZES[name] for name in names]) * random.uniform(0.9, 1.1, (len(names), 3))
    places = far[random.integers(len(far), size=len(names)), :2]
    return np.column_stack(
        [places, ground + sizes[:, 2] / 2, sizes, random.uniform(-3, 3, len(names))]
    ).astype("f4")


def _database(folder, points, classes, ground, velocity=False, from_bottom=False):
    """Writes the objects' files, once, and returns the pickle that lists them."""
    if (listing := folder / f"objects_{from_bottom}.pkl").exists():
        return listing.read_bytes()
    random, infos = np.random.default_rng(0), {}
    for name in classes:
        for number, box in enumerate(_boxes(random, points, [name] * _OBJECTS, ground)):
            distances, count = (
                np.hypot(points[:, 0] - box[0], points[:, 1] - box[1]),
                random.integers(10, 400),
            )
            own = points[distances.argpartition(count)[:count]]
            box[2] -= from_bottom * box[5] / 2
            own[:, :3] -= box[:3]
            own.tofile(datasets.made(folder / (path := f"objects_{from_bottom}/{name}_{number}.bin")))
            box = np.append(box, random.normal(size=2 * velocity)).astype("f4")
            row = {
                "name": name,
                "path": path,
                "box3d_lidar": box,
                "num_points_in_gt": len(own),
                "difficulty": 0,
            }
            infos.setdefault(name, []).append(row)
    listing.write_bytes(pickle.dumps(infos))
    return listing.read_bytes()


def _scan(path, columns):
    return np.fromfile(path, "f4").reshape(-1, columns)


def _ahead(folder):
    points = _scan(folder / "training/velodyne/000001.bin", 4)
    return points[points[:, 0] > np.abs(points[:, 1]) * 1.2]


def _kitti_labels(data, name):
    rows = [line.split() for line in (data / "kitti" / "label_2" / f"{name}.txt").read_text().splitlines()]
    return np.array([row[0] for row in rows]), np.array([row[8:15] for row in rows], "f4")


def _openpcdet(path, data, root):
    from frameworks import of_openpcdet
    from pcdet import datasets as theirs

    config = of_openpcdet.read(path)
    settings, classes, random = config.DATA_CONFIG, config.CLASS_NAMES, np.random.default_rng(1)
    database = settings.DATA_AUGMENTOR.AUG_CONFIG_LIST[0].DB_INFO_PATH[0]
    if settings.DATASET == "KittiDataset":
        folder, infos = root / "kitti", []
        for name, size in datasets.IMAGE_SIZES.items():
            datasets.made(folder / f"training/planes/{name}.txt").write_text(
                "#\n#\n#\n-0.007 -0.9997 -0.02 1.68\n"
            )
            names, rows = _kitti_labels(data, name)
            boxes = {
                "name": names,
                "dimensions": rows[:, [2, 0, 1]],
                "location": rows[:, 3:6],
                "rotation_y": rows[:, 6],
            }
            infos.append(
                {
                    "point_cloud": {"lidar_idx": name},
                    "image": {"image_shape": np.int32(size[::-1])},
                    "annos": boxes,
                }
            )
        objects = _database(folder, _ahead(folder), classes, -1.7)
    else:
        folder, settings.VERSION, settings.BALANCED_RESAMPLING = root / "nuscenes", "", False
        (row,) = pickle.loads((folder / "openpcdet.pkl").read_bytes())
        points, names = _scan(folder / row["lidar_path"], 5), np.array(["car"] * 12 + ["pedestrian"] * 6)
        boxes = np.pad(_boxes(random, points, names, -1.8), ((0, 0), (0, 2)))
        infos = [row | {"gt_names": names, "gt_boxes": boxes, "num_lidar_pts": np.full(len(names), 9)}]
        objects = _database(folder, points * np.float32([1, 1, 1, 1, 0]), classes, -1.8, velocity=True)
    (folder / database).write_bytes(objects)
    (folder / settings.INFO_PATH["train"][0]).write_bytes(pickle.dumps(infos))
    logger = types.SimpleNamespace(info=str)
    return theirs.__all__[settings.DATASET](settings, classes, True, folder, logger)


def _mmdetection3d(path, data, root):
    from frameworks import of_mmdetection3d
    from mmdet3d.registry import DATASETS
    from mmengine.logging import MMLogger

    MMLogger.get_current_instance().setLevel("ERROR")
    wrapper, folder = of_mmdetection3d.read(path).train_dataloader.dataset, root / "kitti"
    settings, classes, rows = wrapper.dataset, ["Pedestrian", "Cyclist", "Car"], []
    reader = importlib.import_module("tools.dataset_converters.kitti_data_utils").get_kitti_image_info
    for info in reader(folder, label_info=False, calib=True, image_ids=[0, 1]):
        name, calib = f"{info['image']['image_idx']:06}", info["calib"]
        instances = [
            {"bbox_3d": row[[3, 4, 5, 2, 0, 1, 6]].tolist(), "bbox_label_3d": classes.index(kind)}
            for kind, row in zip(*_kitti_labels(data, name), strict=True)
            if kind in classes
        ]
        camera = {"lidar2cam": (calib["R0_rect"] @ calib["Tr_velo_to_cam"]).tolist()}
        row = {"lidar_points": {"lidar_path": f"{name}.bin", "num_pts_feats": 4}, "images": {"CAM2": camera}}
        rows.append(
            row | {"sample_idx": len(rows), "instances": instances, "plane": [-0.007, -0.9997, -0.02, 1.68]}
        )
    meta = {"categories": {name: place for place, name in enumerate(classes)}}
    (folder / "mm_infos.pkl").write_bytes(pickle.dumps({"metainfo": meta, "data_list": rows}))
    (folder / "mm_objects.pkl").write_bytes(
        _database(folder, _ahead(folder), classes, -1.7, from_bottom=True)
    )
    settings.update(
        data_root=str(folder),
        ann_file="mm_infos.pkl",
        data_prefix={"pts": str(of_mmdetection3d.reduced(root))},
    )
    for step in settings.pipeline:
        if "db_sampler" in step:
            step["db_sampler"].update(data_root=str(folder), info_path=str(folder / "mm_objects.pkl"))
    return DATASETS.build(wrapper)


class PointceptDataset:
    """Its `transform` over one scene that is read already."""

    def __init__(self, transform, scene):
        self.transform, self._scene = transform, scene

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.transform(copy.deepcopy(self._scene))


def _pointcept(path, data, root):
    import runpy

    steps = runpy.run_path(str(path))["data"]["train"]["transform"]
    if "scannet" in path.parts:
        room = _scan(data / "indoor" / "scannet.bin", 6)
        normals = np.random.default_rng(0).normal(size=(len(room), 3)).astype("f4")
        scene = {"coord": room[:, :3].copy(), "color": room[:, 3:].copy(), "normal": normals}
    else:
        points = _scan(root / "semantickitti/sequences/00/velodyne/000000.bin", 4)
        scene = {"coord": points[:, :3].copy(), "strength": points[:, 3:].copy()}
    scene["segment"] = np.arange(len(scene["coord"]), dtype="i4") % 19
    return PointceptDataset(importlib.import_module("pointcept.datasets.transform").Compose(steps), scene)


def build(name, checkouts, data, root):
    """Anew, and from the same seed each time."""
    checkout, config = CONFIGS[name]
    np.random.seed(0)
    builder = {"OpenPCDet": _openpcdet, "mmdetection3d": _mmdetection3d, "Pointcept": _pointcept}[checkout]
    return builder(checkouts[checkout] / config, data, root)
