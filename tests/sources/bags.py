"""Bags from writers other than the library that voxcli reads them with."""

import pickle
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

_TYPES = {
    "sensor_msgs/PointCloud2": "std_msgs/Header header;uint32 height;uint32 width;"
    "sensor_msgs/PointField[] fields;"
    "bool is_bigendian;uint32 point_step;uint32 row_step;uint8[] data;bool is_dense",
    "sensor_msgs/PointField": "string name;uint32 offset;uint8 datatype;uint32 count",
    "nav_msgs/Odometry": "std_msgs/Header header;string child_frame_id;geometry_msgs/PoseWithCovariance pose;"
    "geometry_msgs/TwistWithCovariance twist",
    "geometry_msgs/PoseStamped": "std_msgs/Header header;geometry_msgs/Pose pose",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose;float64[36] covariance",
    "geometry_msgs/TwistWithCovariance": "float64[6] twist;float64[36] covariance",
    "geometry_msgs/Pose": "geometry_msgs/Vector3 position;geometry_msgs/Quaternion orientation",
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "geometry_msgs/TransformStamped": "std_msgs/Header header;string child_frame_id;"
    "geometry_msgs/Transform transform",
    "geometry_msgs/Transform": "geometry_msgs/Vector3 translation;geometry_msgs/Quaternion rotation",
    "geometry_msgs/Vector3": "float64 x;float64 y;float64 z",
    "geometry_msgs/Quaternion": "float64 x;float64 y;float64 z;float64 w",
    "livox_ros_driver2/CustomMsg": "std_msgs/Header header;uint64 timebase;uint32 point_num;uint8 lidar_id;"
    "uint8[3] rsvd;livox_ros_driver2/CustomPoint[] points",
    "livox_ros_driver2/CustomPoint": "uint32 offset_time;float32 x;float32 y;float32 z;uint8 reflectivity;"
    "uint8 tag;uint8 line",
    "velodyne_msgs/VelodyneScan": "std_msgs/Header header",
    "builtin_interfaces/Time": "int32 sec;uint32 nanosec",
}
KINDS = ["ros1", "ros1-bz2", "ros1-lz4", "mcap", "mcap-plain", "sqlite", "split", "zstd-file", "zstd-message"]
START = 1_700_000_000 * 10**9
_CODES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


def definition(kind, ros1):
    header = (
        "uint32 seq;time stamp;string frame_id" if ros1 else "builtin_interfaces/Time stamp;string frame_id"
    )
    types, needed = {**_TYPES, "std_msgs/Header": header}, [kind]
    for name in needed:
        inner = (line.split()[0].removesuffix("[]") for line in types[name].split(";"))
        needed += [one for one in dict.fromkeys(inner) if one in types and one not in needed]
    parts = [types[kind], *(f"{'=' * 80};MSG: {name};{types[name]}" for name in needed[1:])]
    return ";".join(parts).replace(";", "\n") + "\n"


def header(seconds, frame):
    sec, nanosec = divmod(START + round(seconds * 1e9), 10**9)
    return {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": frame}


def message(topic, kind, seconds, frame, **values):
    """It is recorded a little after its stamp, as real ones are."""
    return topic, kind, START + round((seconds + 0.03) * 1e9), {"header": header(seconds, frame), **values}


def cloud(seconds, records, topic="/points", height=1, row_padding=0):
    if not records.dtype.names:
        records = np.rec.fromarrays(records.T, names=["x", "y", "z", "intensity"])
    fields = [
        {"name": name, "offset": at, "datatype": _CODES[kind.base.str[1:]], "count": int(np.prod(kind.shape))}
        for name, (kind, at) in records.dtype.fields.items()
    ]
    rows = (
        np.asarray(records)
        .view(f"V{records.itemsize}")
        .view(np.uint8)
        .reshape(height, records.nbytes // height)
    )
    rows = np.pad(rows, ((0, 0), (0, row_padding)), constant_values=255)
    layout = {"height": height, "width": len(records) // height, "point_step": records.itemsize}
    layout.update(row_step=rows.shape[1], is_bigendian=records.dtype["x"].str[0] == ">", is_dense=True)
    return message(
        topic, "sensor_msgs/PointCloud2", seconds, "lidar", fields=fields, data=rows.tobytes(), **layout
    )


def _motion(shift, yaw):
    turn = {"x": 0.0, "y": 0.0, "z": float(np.sin(yaw / 2)), "w": float(np.cos(yaw / 2))}
    return dict(zip("xyz", map(float, shift), strict=True)), turn


def _pose(shift, yaw):
    return dict(zip(("position", "orientation"), _motion(shift, yaw), strict=True))


def pose(seconds, shift, yaw):
    return message("/pose", "geometry_msgs/PoseStamped", seconds, "map", pose=_pose(shift, yaw))


def odometry(seconds, shift, yaw):
    still, known = {"twist": (0.0,) * 6, "covariance": (0.0,) * 36}, {"covariance": (0.0,) * 36}
    values = {"child_frame_id": "base_link", "pose": {"pose": _pose(shift, yaw), **known}, "twist": still}
    return message("/odom", "nav_msgs/Odometry", seconds, "odom", **values)


def link(topic, seconds, parent, child, shift, yaw):
    transform = dict(zip(("translation", "rotation"), _motion(shift, yaw), strict=True))
    one = {"header": header(seconds, parent), "child_frame_id": child, "transform": transform}
    return topic, "tf2_msgs/TFMessage", START + round(seconds * 1e9), {"transforms": [one]}


def write(kind, messages):
    """In the working folder. Returns the bag's name."""
    pytest.importorskip("rosbags")
    messages = sorted(messages, key=lambda one: one[2])
    if kind.startswith("ros1"):
        definitions = {one[1]: definition(one[1], True) for one in messages}
        job = pickle.dumps(("drive.bag", kind[5:] or "none", definitions, messages), 4)
        script = Path(__file__).with_name("write_ros1.py")
        if not Path("/usr/lib/python3/dist-packages/rosbag").exists():
            pytest.skip("Debian's python3-rosbag is not installed")
        subprocess.run(["/usr/bin/python3", "-E", script], input=job, check=True)
        return "drive.bag"
    if kind.startswith("mcap"):
        _write_mcap("drive.mcap", messages, kind == "mcap")
        return "drive.mcap"
    zstd = pytest.importorskip("zstandard")
    Path("drive").mkdir()
    size = 2 if kind == "split" else len(messages)
    for number, start in enumerate(range(0, len(messages), size)):
        path = Path(f"drive/drive_{number}.db3")
        _write_sqlite(
            path, messages[start : start + size], zstd.compress if kind == "zstd-message" else bytes
        )
        if kind == "zstd-file":
            Path(f"{path}.zstd").write_bytes(zstd.compress(path.read_bytes()))
            path.unlink()
    topics = [one[0] for one in messages]
    rows = [{"topic_metadata": {"name": name}, "message_count": topics.count(name)} for name in set(topics)]
    Path("drive/metadata.yaml").write_text(
        yaml.dump({"rosbag2_bagfile_information": {"topics_with_message_count": rows}})
    )
    return "drive"


def _ros2(kind):
    return kind.replace("/", "/msg/")


def _write_mcap(path, messages, compressed):
    writers = pytest.importorskip("mcap_ros2.writer")
    compression = writers.CompressionType.ZSTD if compressed else writers.CompressionType.NONE
    with (
        open(path, "wb") as file,
        writers.Writer(file, 4000 if compressed else 1 << 20, compression) as writer,
    ):
        kinds = dict.fromkeys(one[1] for one in messages)
        schemas = {kind: writer.register_msgdef(_ros2(kind), definition(kind, False)) for kind in kinds}
        for topic, kind, time, values in messages:
            writer.write_message(topic, schemas[kind], values, log_time=time)


def _write_sqlite(path, messages, pack):
    """As Foxy did, with no definitions of the messages."""
    dynamic = pytest.importorskip("mcap_ros2._dynamic")
    database = sqlite3.connect(path)
    database.executescript(
        "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format);"
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
    )
    topics = {pair: number for number, pair in enumerate(dict.fromkeys(one[:2] for one in messages), 1)}
    encoders = {kind: dynamic.serialize_dynamic(kind, definition(kind, False))[kind] for _, kind in topics}
    for (topic, kind), number in topics.items():
        database.execute("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", (number, topic, _ros2(kind)))
    for topic, kind, time, values in messages:
        row = topics[topic, kind], time, pack(encoders[kind](values))
        database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", row)
    database.commit()
    database.close()
