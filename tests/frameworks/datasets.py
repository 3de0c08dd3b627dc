"""The real scans, laid out as the datasets are. Sweeps are one nuScenes scan under made-up poses."""

import pickle
import shutil

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

IMAGE_SIZES = {"000000": (1224, 370), "000001": (1242, 375)}
SWEEPS = 10


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def lay_out(data, root):
    for name, size in IMAGE_SIZES.items():
        split = root / "kitti" / "training"
        shutil.copyfile(data / "lidar" / f"kitti_{name}.bin", made(split / "velodyne" / f"{name}.bin"))
        shutil.copyfile(data / "kitti" / "calib" / f"{name}.txt", made(split / "calib" / f"{name}.txt"))
        Image.new("L", size).save(made(split / "image_2" / f"{name}.png"))
    for part, suffix in (("velodyne", "bin"), ("labels", "label")):
        place = f"semantickitti/sequences/00/{part}/000000.{suffix}"
        shutil.copyfile(data / place, made(root / place))

    random = np.random.default_rng(0)
    street = np.fromfile(data / "lidar" / "kitti_000000.bin", "f4").reshape(-1, 4)
    street.tofile(made(root / "once" / "data" / "0" / "lidar_roof" / "0.bin"))
    np.save(made(root / "custom" / "points" / "0.npy"), street)
    # Waymo's excerpt is too small to reach a cap, so the KITTI scan follows it.
    waymo = np.fromfile(data / "lidar" / "waymo_excerpt.bin", "f4").reshape(-1, 6)
    waymo = np.vstack([waymo, np.column_stack([street, random.random((len(street), 2))])]).astype("f4")
    waymo[:, 5] = random.choice([-1, 1], len(waymo), p=[0.9, 0.1])
    waymo.tofile(made(root / "waymo" / "velodyne" / "0.bin"))
    np.save(made(root / "waymo" / "segment" / "0000.npy"), waymo)

    scan = np.fromfile(data / "lidar" / "nuscenes.pcd.bin", "f4").reshape(-1, 5)
    _with_sweeps(scan, root / "nuscenes", "samples/LIDAR_TOP/key.pcd.bin", "sweeps/LIDAR_TOP/{}.pcd.bin")
    _with_sweeps(scan, root / "lyft", "lidar/key.bin", "lidar/{}.bin")


def _with_sweeps(scan, root, key, pattern):
    scan.tofile(made(root / key))
    now, ours, theirs = 1532402927.647951, [], []
    for number in range(1, SWEEPS + 1):
        path, matrix, lag = pattern.format(number), np.eye(4), 0.0497 * number
        np.roll(scan, 1000 * number, 0).tofile(made(root / path))
        matrix[:3, :3] = Rotation.from_rotvec(np.array([0.001, -0.002, 0.011]) * number).as_matrix()
        matrix[:3, 3] = np.array([0.013, -0.47, 0.002]) * number
        ours.append({"lidar_path": path, "transform_matrix": matrix, "time_lag": lag})
        sweep = {"lidar_path": str(root / path), "lidar2sensor": matrix.astype("f4").tolist()}
        theirs.append({"lidar_points": sweep, "timestamp": now - lag})
    row = {"lidar_points": {"lidar_path": key.rpartition("/")[2]}, "timestamp": now, "lidar_sweeps": theirs}
    (root / "openpcdet.pkl").write_bytes(pickle.dumps([{"lidar_path": key, "token": "", "sweeps": ours}]))
    (root / "mmdetection3d.pkl").write_bytes(pickle.dumps({"metainfo": {}, "data_list": [row]}))
