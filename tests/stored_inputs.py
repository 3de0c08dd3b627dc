"""The inputs and commands behind the files in stored/. Add to them, but never change one.

A manifest records each input's size and modification time, so both are fixed here.
"""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
from support import ROOT

STORED = ROOT / "tests" / "stored"

# On a grid of unit cubes over BOX, three points share a voxel, the second is alone and the last is outside.
BOX = (0, 0, 0, 3, 2, 1)
FIVE = np.float32(
    [[0.5, 0.5, 0.5, 1], [2.5, 1.5, 0.5, 2], [0.25, 0.75, 0.5, 4], [0.75, 0.25, 0.5, 7], [9, 9, 9, 16]]
)
FIVE_LABELS = np.uint8([7, 9, 7, 3, 1])

# The drive's sensor moves 1 m along x from scan to scan, and sees these two points each time.
DRIVE_SCAN = np.float32([[1.5, 0.5, 0.5, 0.25], [3.5, 0.5, 0.5, 0.5]])
# The third point is outside the camera's view.
KITTI_SCAN = np.float32([[10, 0.08, -1, 0.5], [10, 0.08, 0, 0.25], [2, 20, 0, 1], [20.08, 0.08, 0, 0.75]])
# infos.pkl lists the one sweep nine times, the k-th moved by k m along x and k / 16 s old. Its second point
# lies on the vehicle.
KEY_FRAME = np.float32([[10.1, 0.1, 0, 8, 3]])
SWEEP = np.float32([[10.1, 0.1, 0, 4, 1], [0.5, 0.5, 0, 2, 1]])

_P2 = "P2: 100 0 50 0 0 100 50 0 0 0 1 0\n"
_TO_CAMERA = "0 -1 0 0 0 0 -1 0 1 0 0 0\n"
_PLY = "ply\nformat binary_little_endian 1.0\nelement vertex 5\n{}property uchar label\nend_header\n".format(
    "".join(f"property float {name}\n" for name in ("x", "y", "z", "intensity"))
)


def _npy(array):
    header = f"{{'descr': '{array.dtype.str}', 'fortran_order': False, 'shape': {array.shape}, }}"
    return b"\x93NUMPY\x01\x00\x76\x00" + header.ljust(117).encode() + b"\n" + array.tobytes()


def _contents():
    five_labels = FIVE_LABELS.astype("<u4").tobytes()
    files = {
        "five.bin": FIVE.tobytes(),
        "five.ply": _PLY.encode() + np.rec.fromarrays([*FIVE.T, FIVE_LABELS]).tobytes(),
        "five.toml": 'voxel-size = 1\nrange = "0,0,0,3,2,1"\ncolumns = "x,y,z,kind"\nlabels = "kind"\n',
        "beside/five.bin": FIVE.tobytes(),
        "beside/five.label": five_labels,
        "beside/unlabelled.bin": FIVE.tobytes(),
        "apart/clouds/five.bin": FIVE.tobytes(),
        "apart/labels/five.label": five_labels,
        "shift.txt": "1 0 0 1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n",
        "classes.yaml": "learning_map: {1: 0, 3: 1, 7: 2, 9: 3, 10: 1, 40: 2}\n",
        "lidar-poses.txt": "".join(f"1 0 0 {2 * number} 0 1 0 0 0 0 1 0\n" for number in range(3)),
        "drive/poses.txt": "".join(f"1 0 0 0 0 1 0 0 0 0 1 {number}\n" for number in range(3)),
        "drive/times.txt": "0.0\n0.5\n1.0\n",
        "drive/calib.txt": f"{_P2}Tr: {_TO_CAMERA}",
        "kitti/training/velodyne/000000.bin": KITTI_SCAN.tobytes(),
        "kitti/training/calib/000000.txt": f"{_P2}R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: {_TO_CAMERA}",
        "nuscenes/samples/LIDAR_TOP/key.pcd.bin": KEY_FRAME.tobytes(),
        "nuscenes/sweeps/LIDAR_TOP/sweep.pcd.bin": SWEEP.tobytes(),
        "scenes/room/coord.npy": _npy(FIVE[:, :3]),
        "scenes/room/color.npy": _npy(np.arange(15, dtype=np.uint8).reshape(5, 3)),
        "scenes/room/segment20.npy": _npy(FIVE_LABELS.astype("<i2")),
    }
    for number in range(3):
        files[f"drive/velodyne/{number:06}.bin"] = DRIVE_SCAN.tobytes()
        files[f"drive/labels/{number:06}.label"] = struct.pack("<2I", 10, 40)
    # Libraries wrote the rest, and another version of one would write other bytes.
    inputs = STORED / "inputs"
    stored = (path for path in inputs.rglob("*") if path.is_file())
    return files | {path.relative_to(inputs).as_posix(): path.read_bytes() for path in stored}


def write_inputs():
    """Into the working folder. Each file has a time of its own, so that the order of stamps counts too."""
    for name, contents in _contents().items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        os.utime(path, (1_700_000_000 + zlib.crc32(name.encode()) % 10**7,) * 2)
    os.utime("scenes/room", (1_700_000_000,) * 2)  # a scene's stamp is also its folder's


# Each folder of stored/batches-2 is the output of `voxcli batch` with one of these.
_UNIT = "--voxel-size 1"
_ROW = "--voxel-size 1 --range 0,0,0,8,1,1"
BATCHES = {
    "window": f"drive {_UNIT} --sweeps 2 --ahead 1",
    "window-frames": f"drive {_UNIT} --sweeps 2 --frames ::2",
    "window-poses-file": f"drive {_UNIT} --to csv --sweeps 3 --poses lidar-poses.txt --every 2",
    "window-calib": f"drive/velodyne {_UNIT} --to csv --ahead 1 --poses drive/poses.txt "
    "--calib drive/calib.txt --every 3 --labels auto",
    "posed-every": f"drive {_UNIT} --poses auto --every 2",
    "sequence": f"drive {_UNIT}",
    "side-files": f"beside/five.bin {_UNIT} --transform shift.txt --label-map classes.yaml",
    "config": "five.bin --config five.toml",
    "camera-auto": f"kitti/training {_UNIT} --camera-view auto",
    "camera-file": f"kitti/training {_UNIT} --to csv --camera-view kitti/training/calib/000000.txt "
    "--image-size 100,100",
    "model-kitti": "kitti/training --preset kitti-pointpillars --model-input",
    "model-infos": "nuscenes/samples/LIDAR_TOP --preset nuscenes-pointpillars --model-input "
    "--infos nuscenes/infos.pkl",
    "model-labels": "drive --preset semantickitti-minkunet --model-input --every 3",
    "labels-beside": f"beside {_UNIT}",
    "labels-apart": f"apart/clouds {_UNIT}",
    "occupancy": f"drive {_ROW} --to occupancy --ahead 2 --every 3 --scan-counts",
    "occupancy-semantickitti": f"drive {_ROW} --to occupancy --layout semantickitti --ahead 1 --every 2",
    "scene": f"scenes {_UNIT}",
    "feather": f"tables {_UNIT}",
    "feather-log": f"log {_UNIT} --to csv --sweeps 2",
    "bag": f"drive.mcap {_UNIT}",
    "bag-window": f"drive.mcap {_UNIT} --to csv --sweeps 2",
}
