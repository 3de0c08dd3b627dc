"""Recordings: windows of sweeps, and a bag against loose scans."""

from __future__ import annotations

import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from common import KITTI, VOXCLI, Usage, measure, print_table, run, scan, verdict

WINDOW_SCANS, SWEEPS, WORKERS = 128, 10, 2
BAG_SCANS, SHORT_BAG_SCANS = 400, 100
ROUNDS = 3
GRID = ("--voxel-size", "0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1")  # as kitti-second

# Python runs this in every process, the workers too. It logs each scan that is opened.
SPY = """
import os, sys
log = os.open(os.environ["OPENED_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
sys.addaudithook(lambda event, on: event == "open" and str(on[0]).endswith(".bin") and os.write(log, b"."))
"""


def save_drive(folder: Path, scans: int) -> Path:
    """The two scans in turn, a metre apart along a wide bend."""
    (folder / "scans").mkdir(parents=True)
    points, poses = [scan(path) for path in KITTI], np.tile(np.eye(4), (scans, 1, 1))
    for number, pose in enumerate(poses):
        points[number % 2].tofile(folder / "scans" / f"{number:06}.bin")
        sine, cosine = np.sin(number / 500), np.cos(number / 500)
        pose[:2] = [[cosine, -sine, 0, 500 * sine], [sine, cosine, 0, 500 * (1 - cosine)]]
    np.save(folder / "poses.npy", poses)
    return folder


def save_bag(path: Path, scans: int) -> Path:
    """The same scans as `PointCloud2`, in a ROS 1 `.bag` or else a ROS 2 folder of MCAP."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    ros1, kind = path.suffix == ".bag", "sensor_msgs/msg/PointCloud2"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types, points = store.types, [scan(one) for one in KITTI]
    names = ("x", "y", "z", "intensity")
    fields = [types["sensor_msgs/msg/PointField"](name, 4 * at, 7, 1) for at, name in enumerate(names)]
    mcap = rosbag2.StoragePlugin.MCAP
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=mcap) as writer:
        connection = writer.add_connection("/points", kind, typestore=store)
        for number in range(scans):
            stamp, own = types["builtin_interfaces/msg/Time"](number + 1, 0), points[number % 2]
            header = types["std_msgs/msg/Header"](*[number] * ros1, stamp, "lidar")
            data = own.reshape(-1).view(np.uint8)
            message = types[kind](header, 1, len(own), fields, False, 16, own.nbytes, data, True)
            serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
            writer.write(connection, (number + 1) * 10**9, serialize(message, kind))
    return path


def windows(drive: Path) -> list[str]:
    (drive / "sitecustomize.py").write_text(SPY)
    paths = os.pathsep.join(filter(None, [str(drive), os.environ.get("PYTHONPATH")]))
    run(
        *(VOXCLI, "batch", drive / "scans", "-o", drive / "windows", "--poses", drive / "poses.npy"),
        *("--sweeps", SWEEPS, "--frames", f":{WINDOW_SCANS}", "--voxel-size", 0.5, "--jobs", WORKERS),
        env={**os.environ, "PYTHONPATH": paths, "OPENED_LOG": str(drive / "opened")},
    )
    reads = (drive / "opened").stat().st_size
    if reads < WINDOW_SCANS or len(list((drive / "windows").glob("*.npz"))) != WINDOW_SCANS:
        sys.exit("the batch of windows did not read or write every scan")
    return [
        f"Reads of each scan, with `--sweeps {SWEEPS}` on {WORKERS} workers",
        f"{reads} of {WINDOW_SCANS} scans",
        f"{reads / WINDOW_SCANS:.2f}x",
        verdict(reads / WINDOW_SCANS, WORKERS, at_most=True),
    ]


def batch(output: Path, inputs: Sequence[object]) -> Usage:
    shutil.rmtree(output, ignore_errors=True)
    return measure(VOXCLI, "batch", *inputs, "-o", output, *GRID)


def bags(folder: Path) -> Iterator[list[str]]:
    sources = {
        ".bin": save_drive(folder / "loose", BAG_SCANS) / "scans",
        "ROS 1": save_bag(folder / "long.bag", BAG_SCANS),
        "MCAP": save_bag(folder / "long", BAG_SCANS),
    }
    short = {"ROS 1": folder / "short.bag", "MCAP": folder / "short"}
    output, names, results = folder / "out", list(sources), set()
    usages: dict[str, list[Usage]] = {name: [] for name in names}
    os.sync()
    for turn in range(ROUNDS):
        for name in names[turn:] + names[:turn]:
            usages[name].append(batch(output, [sources[name]]))
            with np.load(next(output.rglob(f"{BAG_SCANS - 1:06}.npz"))) as last:
                results.add(last["coords"].tobytes() + last["features"].tobytes())
    if len(results) > 1:
        sys.exit("a bag's frame gave other voxels than the same scan in a file")
    seconds = {name: statistics.median(usage.seconds for usage in own) for name, own in usages.items()}
    for name, path in short.items():
        ratio = seconds[name] / seconds[".bin"]
        yield [
            f"A batch over a {name} bag of {BAG_SCANS} scans, against `.bin` files",
            f"{seconds[name]:.2f} and {seconds['.bin']:.2f} s",
            f"{ratio:.2f}x",
            verdict(ratio, 1.5, at_most=True),
        ]
        few = batch(output, [save_bag(path, SHORT_BAG_SCANS)]).peak_bytes
        many = max(usage.peak_bytes for usage in usages[name])
        yield [
            f"Its largest process, against that for {SHORT_BAG_SCANS} scans",
            f"{many / 1e6:.0f} and {few / 1e6:.0f} MB",
            f"{many / few:.2f}x",
            verdict(many / few, 1.1, at_most=True),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        drive = save_drive(Path(folder), WINDOW_SCANS)
        os.sync()  # so that no run pays for writing its input
        rows = [windows(drive)]
    with tempfile.TemporaryDirectory() as folder:
        rows += bags(Path(folder))
    print_table("Recordings", ["Measure", "Figures", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
