"""Bags as recorders leave them: killed, with odd topics, in odd paths."""

import contextlib
import gc
import os
import shutil
import sqlite3
import struct
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from batches import counts
from sources import bags
from support import assert_same_bits

import voxcli
from voxcli.errors import DataError
from voxcli.sources.bags.bag import _OPEN_BAGS, open_bag
from voxcli.sources.bags.messages import header_of

pytest.importorskip("rosbags")
dynamic = pytest.importorskip("mcap_ros2._dynamic")
mcap_writer = pytest.importorskip("mcap.writer")

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

CLOUD = "sensor_msgs/msg/PointCloud2"
SIZE = ("--voxel-size", 1)
TABLES = (
    "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format, offered_qos_profiles);"
    "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
    "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
    f"INSERT INTO topics VALUES (1, '/points', '{CLOUD}', 'cdr', '');"
)


def points(number):
    """Enough of them to fill more than one of SQLite's pages."""
    return np.random.default_rng(number).uniform(1, 9, (700, 4)).astype(np.float32)


def cloud(number):
    return bags.cloud(number / 10, points(number))


def cdr(message):
    kind = message[1]
    return dynamic.serialize_dynamic(kind, bags.definition(kind, False))[kind](message[3])


def assert_holds(bag, numbers):
    assert_same_bits(
        voxcli.read(bag, poses="none")["x"], np.concatenate([points(number)[:, 0] for number in numbers])
    )


def state(folder):
    """All that shows whether anything in the folder was made or touched."""
    paths = [Path(folder), *Path(folder).iterdir()]
    return {
        path.name: (path.stat().st_ctime_ns, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in paths
    }


class Recorder:
    """Writes a SQLite bag. What `copy` takes is what a kill at that moment would leave."""

    def __init__(self, journal="WAL"):
        os.mkdir("live")
        self.database = sqlite3.connect("live/m_0.db3", isolation_level=None)
        self.database.executescript(
            f"PRAGMA journal_mode = {journal}; PRAGMA wal_autocheckpoint = 0;{TABLES}"
        )

    def add(self, numbers):
        for message in map(cloud, numbers):
            self.database.execute("INSERT INTO messages VALUES (NULL, 1, ?, ?)", (message[2], cdr(message)))

    def checkpoint(self):
        self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def copy(self, folder="m"):
        return shutil.copytree("live", folder)


@pytest.fixture
def recorder(cli):
    made = Recorder()
    with contextlib.closing(made.database):
        yield made


@pytest.mark.parametrize("checkpointed", [None, 4, 10])
@pytest.mark.parametrize("folder", ["m", "run #2? 100%41"])
@pytest.mark.slow
def test_a_killed_recorders_log_is_read_and_nothing_is_touched(cli, recorder, checkpointed, folder):
    recorder.add(range(checkpointed or 0))
    if checkpointed:
        recorder.checkpoint()
    recorder.add(range(checkpointed or 0, 10))
    bag = recorder.copy(folder)
    if checkpointed == 4:
        os.remove(f"{bag}/m_0.db3-shm")
    os.chmod(bag, 0o555)
    before = state(bag)
    assert_holds(bag, range(10))
    assert_holds(f"{bag}/m_0.db3", range(10))
    assert counts(cli("batch", bag, "-o", "out", *SIZE, "--json", "-j", 1)) == (10, 0, 0)
    assert state(bag) == before


def test_a_log_that_was_closed_cleanly_is_not_made_again(recorder):
    recorder.add(range(3))
    recorder.database.close()
    before = state("live")
    assert_holds("live", range(3))
    assert state("live") == before and set(before) == {"live", "m_0.db3"}


def test_a_log_that_ends_within_a_write_and_one_beside_a_links_target(recorder):
    recorder.add(range(5))
    log = Path(recorder.copy(), "m_0.db3-wal")
    os.truncate(log, log.stat().st_size - 5000)
    os.symlink("m/m_0.db3", "link.db3")
    assert_holds("link.db3", range(4))


@pytest.mark.parametrize("bag", ["live", "live/m_0.db3"])
def test_a_log_that_grows_is_seen(cli, recorder, bag):
    command = ("batch", bag, "-o", "out", *SIZE, "--json", "-j", 1)
    recorder.add(range(3))
    time.sleep(0.05)  # or nothing would be cached
    assert_holds(bag, range(3))
    assert [counts(cli(*command)) for _ in range(2)] == [(3, 0, 0), (0, 3, 0)]
    recorder.add(range(3, 5))
    assert_holds(bag, range(5))
    assert counts(cli(*command)) == (5, 0, 0)


def test_an_empty_log_is_watched_but_not_stamped(recorder):
    recorder.add(range(3))
    recorder.checkpoint()
    time.sleep(0.05)
    assert open_bag("live/m_0.db3").files == ("live/m_0.db3",)
    recorder.add([3])
    assert open_bag("live/m_0.db3").count("/points") == 4


def test_a_log_that_is_started_over_while_it_is_read(recorder):
    recorder.add(range(3))
    bag = open_bag("live")
    recorder.checkpoint()
    recorder.add(range(3, 9))
    with pytest.raises(DataError, match=r"m_0\.db3: is still being recorded"):
        bag.message("/points", 1)


def test_a_write_that_was_broken_off_is_rolled_back():
    recorder = Recorder("DELETE")
    with contextlib.closing(recorder.database):
        recorder.add(range(4))
        recorder.database.executescript(
            "PRAGMA cache_size = 1; BEGIN; UPDATE messages SET data = zeroblob(9e3)"
        )
        recorder.add(range(4, 30))
        before = state(recorder.copy())
    assert_holds("m", range(4))
    assert state("m") == before and "m_0.db3-journal" in before


@pytest.mark.parametrize("kind", ["ros1", "mcap", "sqlite", "zstd-file"])
def test_odd_paths(kind):
    bag = bags.write(kind, [cloud(0), cloud(1)])
    for folder in ("run#1", "what?mode=rw", "50%25 done", "caf\N{LATIN SMALL LETTER E WITH ACUTE}", "file:a"):
        os.mkdir(folder)
        bag = shutil.move(bag, folder)
        assert_holds(bag, range(2))


def test_other_topics_of_a_sqlite_bag_do_not_matter(cli, recorder):
    recorder.add(range(3))
    recorder.database.executescript(
        "CREATE TABLE schema(schema_version, ros_distro); INSERT INTO schema VALUES (4, 'jazzy');"
        "ALTER TABLE topics ADD type_description_hash;"
        "CREATE TABLE message_definitions(id, topic_type, encoding, encoded_message_definition,"
        " type_description_hash);"
        "INSERT INTO message_definitions VALUES (1, 'acme/msg/Status', 'unknown', '', '');"
        "INSERT INTO topics VALUES (2, '/status', 'acme/msg/Status', 'cdr', '{{{', ''),"
        " (3, '/add/_service_event', 'acme/srv/Add_Event', 'cdr', '', ''),"
        f" (4, '/web', '{CLOUD}', 'json', '', ''), (5, '/points', 'std_msgs/msg/String', 'cdr', '', '');"
        "INSERT INTO messages VALUES (NULL, 2, 5, x'00'), (NULL, 3, 5, NULL), (NULL, 4, 5, '{}'),"
        " (NULL, 5, 5, x'00'), (NULL, 99, 5, x'00');"
    )
    recorder.database.close()
    assert_holds("live", range(3))
    assert {row["name"]: row["type"] for row in cli("info", "live", "--json").json["topics"]} == {
        "/points": CLOUD,
        "/points (std_msgs/msg/String)": "std_msgs/msg/String",
        "/status": "acme/msg/Status",
        "/add/_service_event": "acme/srv/Add_Event",
        "/web": f"{CLOUD} (json)",
    }


def write_mcap(path, messages, profile="ros2", **options):
    """With channels of protobuf, of JSON with no schema, and of an unknown definition among the messages."""
    with open(path, "wb") as file:
        writer = mcap_writer.Writer(file, **{"chunk_size": 30_000, **options})
        writer.start(profile)
        odd = [
            writer.register_channel("/p", "protobuf", writer.register_schema("a.B", "protobuf", b"\xff\xfe")),
            writer.register_channel("/j", "json", 0),
            writer.register_channel("/u", "cdr", writer.register_schema("acme/msg/U", "unknown", b"")),
        ]
        channels = {
            topic: writer.register_channel(
                topic, "cdr", writer.register_schema(kind.replace("/", "/msg/"), "ros2msg", b"")
            )
            for topic, kind in dict.fromkeys(message[:2] for message in messages)
        }
        for message in messages:
            writer.add_message(channels[message[0]], message[2], cdr(message), message[2])
            for channel in odd:
                writer.add_message(channel, message[2], b"{}", message[2])
        writer.finish()
    return path


_INDEX = mcap_writer.IndexType
MCAP_FORMS = [
    {},
    {"profile": ""},
    {"use_chunking": False},
    {"use_chunking": False, "use_statistics": False, "repeat_channels": False, "repeat_schemas": False},
    {"compression": mcap_writer.CompressionType.LZ4},
    {"compression": mcap_writer.CompressionType.NONE, "enable_crcs": False},
    {"index_types": _INDEX.NONE},
    {"index_types": _INDEX.CHUNK},
    {"index_types": _INDEX.CHUNK, "use_statistics": False},
    {"use_statistics": False},
    {"repeat_channels": False},
    {"repeat_schemas": False},
]


@pytest.mark.parametrize("options", MCAP_FORMS, ids=str)
def test_every_form_of_mcap_with_readers_that_take_turns(options):
    poses = [bags.pose(number / 10, (100 * number, 0, 0), 0) for number in range(8)]
    messages = [*map(cloud, (0, 1, 3, 2, 4, 5, 7, 6)), *poses]
    bag = open_bag(write_mcap("a.mcap", messages, **options))
    assert (bag.lost("/points"), bag.duration, bag.count("/p")) == (0, pytest.approx(0.7), 16)
    turns = zip(bag.messages(["/points"]), bag.messages(["/pose"]), strict=True)
    for number, (one, other) in enumerate(turns):
        assert (one.data, other.data) == (cdr(cloud(number)), cdr(poses[number]))
        assert bag.message("/points", 7 - number).data == cdr(cloud(7 - number))
    time.sleep(0.05)  # so that it stays open
    for number in (1, 2, 3):
        moved = voxcli.read("a.mcap", poses="auto", frames=f"{number}:{number + 1}")
        np.testing.assert_allclose(moved["x"], points(number)[:, 0] + 100 * number, atol=1e-4)


@pytest.mark.parametrize(
    "kind", ["ros1", "ros1-bz2", "ros1-lz4", "mcap", "mcap-plain", "unchunked", "sqlite"]
)
@pytest.mark.slow
def test_a_file_cut_anywhere_gives_only_whole_messages(kind):
    messages = list(map(cloud, range(6)))
    if kind == "unchunked":
        file = Path(write_mcap("a.mcap", messages, use_chunking=False))
    else:
        file = Path(bags.write(kind, messages), "drive_0.db3" * (kind == "sqlite"))
    whole, found = file.read_bytes(), []
    expected = [message.data for message in open_bag(str(file)).messages(["/points"])]
    assert [data.count(points(n).tobytes()) for n, data in enumerate(expected)] == [1] * 6
    for size in range(100, len(whole), 997):
        # A power cut leaves zeros where the file had grown.
        for zeros in (0,) if kind == "sqlite" else (0, 20_000):
            Path(path := f"{size}-{zeros}{file.suffix}").write_bytes(whole[:size] + bytes(zeros))
            bag = open_bag(path)
            read = [message.data for message in bag.messages(["/points"])]
            assert read == expected[: len(read)] and (len(read) == 6 or bag.lost("/points"))
            found += [] if zeros else [len(read)]
    assert found == sorted(found) and found[-1] >= 5


def test_a_ros1_bag_that_was_never_closed(cli):
    data = bytearray(Path(bags.write("ros1", list(map(cloud, range(4))))).read_bytes())
    place = data.index(b"index_pos=") + len(b"index_pos=")
    (index,) = struct.unpack_from("<Q", data, place)
    data[place : place + 8] = bytes(8)
    Path("closing.bag.active").write_bytes(data)
    assert_holds("closing.bag.active", range(4))
    Path("killed.bag.active").write_bytes(data[:index])
    assert counts(cli("batch", "killed.bag.active", "-o", "out", *SIZE, "--json", "-j", 1)) == (4, 0, 1)


def test_a_chunk_that_fails_its_checksum_fails_only_its_own_scans(cli):
    options = {"compression": mcap_writer.CompressionType.NONE, "chunk_size": 10_000}
    path = Path(write_mcap("a.mcap", list(map(cloud, range(4))), **options))
    path.write_bytes(path.read_bytes().replace(points(2)[5].tobytes(), bytes(16)))
    ran = cli("batch", path, "-o", "out", *SIZE, "--json", "-j", 1)
    assert counts(ran) == (3, 0, 1) and "checksum" in ran.err


@pytest.mark.parametrize("data", [None, b"", b"\0\1\0\0" + b"\xff" * 40, b"\x28\xb5\x2f\xfd broken"])
def test_one_undecodable_message_fails_only_its_own_scan(cli, recorder, data):
    recorder.add(range(3))
    recorder.database.execute("UPDATE messages SET data = ? WHERE id = 2", (data,))
    ran = cli("batch", recorder.copy(), "-o", "out", *SIZE, "--json", "-j", 1)
    assert counts(ran) == (2, 0, 1) and "m#1" in ran.err and "unexpected" not in ran.err
    with pytest.raises(DataError):
        header_of(open_bag("m").message("/points", 1))


def split(count=6):
    return bags.write("split", list(map(cloud, range(count))))


def list_in_metadata(numbers):
    rows = [{"topic_metadata": {"name": "/points"}, "message_count": 2 * len(numbers)}]
    facts = {
        "topics_with_message_count": rows,
        "relative_file_paths": [f"drive/drive_{n}.db3" for n in numbers],
    }
    Path("drive/metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": facts}))


@pytest.mark.parametrize(
    "text", [None, b"", b"\0" * 99, b"\xff\xfe", b"a: [", b"rosbag2_bagfile_information: 3"]
)
def test_metadata_that_is_missing_or_unreadable(text):
    bag = split()
    os.remove("drive/metadata.yaml")
    if text is not None:
        Path("drive/metadata.yaml").write_bytes(text)
    assert_holds(bag, range(6))
    assert open_bag(bag).warnings == []


def test_metadata_that_is_out_of_date_and_copies_of_files():
    bag = split()
    list_in_metadata([0])
    assert_holds(bag, range(6))
    shutil.copy("drive/drive_1.db3", "drive/recovered.db3")
    assert_holds(bag, range(6))
    assert "does not list recovered.db3" in str(open_bag(bag).warnings[0])
    Path("drive/metadata.yaml").write_text("")
    with pytest.raises(DataError, match=r"recovered\.db3: seems to be a copy of drive/drive_1\.db3"):
        open_bag(bag)


def test_a_file_that_is_missing_from_the_middle():
    bag = split()
    list_in_metadata([0, 1, 2])
    os.remove("drive/drive_1.db3")
    assert open_bag(bag).lost("/points") == 2 and "lacks drive_1.db3" in str(open_bag(bag).warnings[0])
    with pytest.raises(DataError, match=r"lacks a part.*by their numbers"):
        voxcli.read(bag, poses=[np.eye(4)] * 6)
    os.remove("drive/metadata.yaml")
    assert "lacks drive_1.db3" in str(open_bag(bag).warnings[0])
    Path("poses.csv").write_text(
        "frame,x,y,z,qx,qy,qz,qw\n" + "".join(f"{n},{n},0,0,0,0,0,1\n" for n in range(6))
    )
    with pytest.raises(DataError, match=r"lacks a part.*by their numbers"):
        voxcli.read(bag, poses="poses.csv")
    Path("drive/drive_1.db3").touch()
    with pytest.raises(DataError, match=r"drive_1\.db3: is empty"):
        voxcli.read(bag)


@pytest.mark.parametrize("last", ["no bytes", "zeros", "no tables"])
def test_a_last_file_that_holds_nothing(last):
    bag = split(4)
    os.remove("drive/metadata.yaml")
    Path("drive/drive_2.db3").write_bytes(bytes(4096 * (last == "zeros")))
    if last == "no tables":
        with contextlib.closing(sqlite3.connect("drive/drive_2.db3")) as database:
            database.execute("PRAGMA journal_mode = WAL")
    assert_holds(bag, range(4))
    assert "drive_2.db3: holds no message" in str(open_bag(bag).warnings[0])


@pytest.mark.parametrize("height", [1, 4])
@pytest.mark.parametrize("row_step", [0, 16, 2799, 2816, 11_200, 1 << 31])
def test_a_stale_row_step(height, row_step):
    message = bags.cloud(0, points(0), height=height)
    message[3]["row_step"] = row_step
    assert_holds(bags.write("mcap", [message]), [0])


def blank(number, **changes):
    message = cloud(number)
    message[3].update({"fields": [], "height": 0, "width": 0, "point_step": 0, "row_step": 0, "data": b""})
    message[3].update(changes)
    return message


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"height": 1},
        {"fields": cloud(0)[3]["fields"]},
        {"fields": cloud(0)[3]["fields"][:3], "point_step": 16},
    ],
    ids=["bare", "one row", "no step", "only xyz"],
)
@pytest.mark.slow
def test_empty_clouds_among_others(cli, every_strategy, changes):
    poses = [bags.pose(number / 10, (0, 0, 0), 0) for number in range(4)]
    bag = bags.write("mcap", [blank(0, **changes), cloud(1), blank(2, **changes), cloud(3), *poses])
    assert_holds(bag, [1, 3])
    cells = sorted({tuple(row) for n in (1, 3) for row in points(n)[:, 2::-1].astype(int).tolist()})
    flags = (*SIZE, "--range", "0,0,0,10,10,10", "--poses", "auto", "--where", "intensity>0")
    every_strategy("voxelize", bag, *flags)
    assert list(map(tuple, voxcli.load("out/a.npz").coords.tolist())) == cells
    every_strategy("downsample", bag, *flags, output="a.ply")
    assert len(voxcli.read("out/a.ply")) == len(cells)
    assert cli("occupancy", bag, *flags, "--json").json["points"] == 1400
    assert_same_bits(voxcli.read(bag, scan=2, sweeps=2)["intensity"], points(1)[:, 3])
    assert counts(cli("batch", bag, "-o", "all", *SIZE, "--json", "-j", 1)) == (4, 0, 0)
    assert voxcli.load("all/drive/000000.npz").features.shape == (0, 4)


def test_only_empty_clouds_and_points_with_no_fields():
    assert len(voxcli.read(bags.write("mcap", [blank(0), blank(1)]), poses="none")) == 0
    with pytest.raises(DataError, match="5 points but no fields"):
        voxcli.read(bags.write("sqlite", [blank(0, height=1, width=5)]))


def test_a_real_recorders_bag_is_read_as_rosbags_reads_it(data):
    from rosbags.rosbag1 import Reader

    bag = open_bag(str(data / "ros/sick_radar_and_lidar.bag"))
    with Reader(bag.path) as reader:
        theirs = [(connection.topic, at, raw) for connection, at, raw in reader.messages()]
    assert [message[:3] for message in bag.messages(bag.types)] == theirs


@pytest.fixture
def as_on_windows(monkeypatch, tmp_path):
    """There is no `os.pread`, and an open file cannot be deleted. Gives the folder of temporary files."""
    process, unlink = pytest.importorskip("psutil").Process(), os.unlink

    def unlink_if_closed(path, *, dir_fd=None):
        if any(
            os.path.samestat(os.stat(path, dir_fd=dir_fd), os.fstat(one.fd)) for one in process.open_files()
        ):
            raise PermissionError(13, "it is being used by another process", path)
        unlink(path, dir_fd=dir_fd)

    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.delattr(os, "pread")
    monkeypatch.setattr(os, "unlink", unlink_if_closed)
    return folder


@pytest.mark.parametrize("kind", ["ros1", "mcap", "zstd-file", "WAL", "DELETE"])
def test_bags_as_on_windows(request, kind):
    if kind.isupper():
        recorder = Recorder(kind)
        with contextlib.closing(recorder.database):
            recorder.add(range(2))
            recorder.database.executescript("PRAGMA cache_size = 1; BEGIN")
            recorder.add(range(2, 30))
            bag = recorder.copy()
    else:
        bag = bags.write(kind, [cloud(0), cloud(1)])
    temporary = request.getfixturevalue("as_on_windows")
    assert_holds(bag, range(2))
    _OPEN_BAGS.clear()
    gc.collect()
    assert not list(temporary.iterdir())
