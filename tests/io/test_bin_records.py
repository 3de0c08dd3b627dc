"""A .bin of any records: read by --columns, and without it refused with advice that gives its points."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest
from batches import counts
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, assert_same_bits

import voxcli
from voxcli.io.reading import Reading, read_chunks

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

STREET = np.fromfile(SAMPLES / "street.bin", "<f4").reshape(-1, 4)
REAL = {"lidar/kitti_000000.bin": 4, "lidar/nuscenes.pcd.bin": 5, "ply/lidar_scan.ply": None}


def records(*columns):
    return np.rec.fromarrays(columns)


def forms(table):
    """By name: the file's contents, the x, y, z that it holds, and the advice, as a pattern."""
    count, random = len(table), np.random.default_rng(0)
    xyz, intensity = table[:, :3], table[:, 3]
    x, y, z = xyz.T
    byte = np.clip(intensity * (255 if intensity.max() <= 1 else 1), 0, 255).astype("u1")
    ring, seconds = np.arange(count) % 32, np.linspace(0, 0.1, count)
    ticks, noise = (seconds * 1e9).astype("u4"), random.random((count, 60), "f4")
    steps = np.clip((xyz + 100) / 0.005, 0, 40_000).astype("u2")
    ids = (noise[:, 1] < 0.05) * np.uint32(311), random.integers(1, 23, count, "u4")
    millimetres = (xyz * 1000).astype("i4")
    return {
        "three": (xyz, xyz, "3"),
        "eight": (np.column_stack([table, noise[:, :4]]), xyz, "8"),
        "nineteen": (np.column_stack([table, noise[:, :15]]), xyz, "19"),
        "one-hot": (np.column_stack([table, np.eye(16, dtype="f4")[ids[1] % 16]]), xyz, "20"),
        "sixty-four": (np.column_stack([table, noise]), xyz, "64"),
        "doubles": (xyz.astype("f8"), xyz, "x:f8,y:f8,z:f8"),
        "short doubles": (table.astype("f2").astype("f8"), xyz.astype("f2"), "x:f8,.*,intensity:f8"),
        "survey": (xyz + np.array([5e5, 4e6, 90]), xyz + np.array([5e5, 4e6, 90]), "x:f8,y:f8,z:f8"),
        "halves": (xyz.astype("f2"), xyz.astype("f2"), "x:f2,y:f2,z:f2"),
        "big-endian": (table.astype(">f4"), xyz, "x:>f4,.*"),
        "millimetres": (millimetres, millimetres, "x:i4,y:i4,z:i4"),
        "oxford": (table.T, xyz, "oxford"),
        "nclt": (records(*steps.T, byte, ring.astype("u1")), steps * 0.005 - 100, "nclt"),
        "carla": (records(x, y, z, noise[:, 0], *ids), xyz, "carla-semantic"),
        "labelled": (records(x, y, z, ids[1]), xyz, "x,y,z,column4:i4"),
        "packed colour": (
            records(x, y, z, random.integers(0, 1 << 24, count, "u4") | 255 << 24),
            xyz,
            "x,y,z,_:4",
        ),
        "ouster": (
            records(*table.T, ticks, byte.astype("u2"), *[ring.astype("u2")] * 2),
            xyz,
            "helipr-ouster",
        ),
        "velodyne": (records(*table.T, ring.astype("u2"), seconds.astype("f4")), xyz, "helipr-velodyne"),
        "avia": (records(x, y, z, byte, byte, (ring % 6).astype("u1"), ticks), xyz, "helipr-avia"),
        "aeva": (records(*table.T, noise[:, 0], ticks, ring.astype("u1"), intensity), xyz, "helipr-aeva"),
        "timed": (records(*table.T, seconds + 1.7e9), xyz, "x,y,z,column4,column5:f8"),
        "time first": (records(seconds + 1.7e9, *table.T), xyz, "time:f8,x,y,z,column4"),
        "doubles and ring": (records(*xyz.astype("f8").T, ring.astype("u2")), xyz, "x:f8,y:f8,z:f8,_:2"),
        "planes of doubles": (xyz.T.astype("f8"), None, None),
        "eight planes": (np.column_stack([table, noise[:, :4]]).T, None, None),
        "white": (records(x, y, z, np.full(count, 2**32 - 1, "u4")), xyz, "x,y,z,column4:i4"),
        "three bytes": (records(x, y, z, byte, byte, byte), xyz, "x,y,z,_:3"),
        "as PCL pads it": (np.column_stack([xyz, 0 * x + 1, intensity, 0 * xyz]), xyz, "8"),
        "three planes": (xyz.T, None, None),
        "five planes": (np.column_stack([table, ring]).astype("f4").T, None, None),
        "huge": (table * np.float32(1e34), None, None),
        "noise": (random.integers(0, 256, 16 * count, "u1"), None, None),
    }


def check_advice(table):
    table.tofile("a.bin")
    assert len(voxcli.read("a.bin")) == len(table)
    for name, (contents, xyz, expected) in forms(table).items():
        np.ascontiguousarray(contents).tofile("a.bin")
        with pytest.raises(voxcli.DataError, match=r"^a\.bin: ") as refusal:
            voxcli.read("a.bin")
        advice = re.findall(r"--columns (?!with )'?([^\s']+)", str(refusal.value))
        assert len(advice) == bool(expected), (name, refusal.value)
        for columns in advice:
            assert re.fullmatch(expected, columns), (name, columns)
            cloud = voxcli.read("a.bin", columns=columns)
            np.testing.assert_allclose(cloud.table("xyz", "f8"), xyz, rtol=0, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_advice_gives_the_points(shuffled):
    check_advice((np.random.default_rng(0).permutation(STREET) if shuffled else STREET)[:30_000])


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", REAL)
def test_the_advice_for_real_scans(data, name, shuffled):
    if REAL[name]:
        table = np.fromfile(data / name, "<f4").reshape(-1, REAL[name])[:, :4]
    else:  # its lidar's high and low beams take turns
        table = np.frombuffer((data / name).read_bytes().partition(b"end_header\n")[2], "<f4").reshape(-1, 4)
    check_advice(
        np.ascontiguousarray(np.random.default_rng(0).permutation(table) if shuffled else table)[:30_000]
    )


def test_the_advice_for_a_survey(data):
    xyz = voxcli.read(data / "forest/megaplot.laz").table("xyz", "f8")
    colour = [np.full(len(xyz), 9, "u1")] * 3
    for contents, advice in (
        (xyz, "x:f8,y:f8,z:f8"),
        (xyz.astype("f4"), "3 or their names"),
        (records(*xyz.astype("f4").T, *colour), "x,y,z,_:3"),
    ):
        contents.tofile("a.bin")
        with pytest.raises(voxcli.DataError, match=f"--columns {advice}$"):
            voxcli.read("a.bin")


def test_real_scans_whose_beams_take_turns_pass(data):
    """Thinned or cropped, they repeat every few rows."""
    scan = np.fromfile(data / "lidar/nuscenes.pcd.bin", "f4").reshape(-1, 5)[:, :4]
    tables = [scan[::step] for step in range(2, 60)]
    for centre in scan[::700]:
        crop = scan[np.sort(np.abs(scan[:, :3] - centre[:3]).max(axis=1).argsort()[:200])]
        tables += [crop, crop - centre * np.float32([1, 1, 1, 0])]
    for table in tables:
        np.ascontiguousarray(table).tofile("a.bin")
        assert len(voxcli.read("a.bin")) == len(table)


def test_the_advice_can_be_pasted_and_spares_a_batchs_other_files(cli):
    Path("in").mkdir()
    STREET.tofile("in/a.bin")
    STREET.astype(">f4").tofile("in/b.bin")
    error = cli("batch", "in", "-o", "out", "--voxel-size=1", "--jobs=1").err
    assert "--columns 'x:>f4,y:>f4,z:>f4,intensity:>f4', in a run of only such files" in error
    assert "each layout apart" in cli("info", "in").out


@pytest.mark.parametrize("name", ["three", "nineteen", "doubles", "oxford", "nclt", "carla", "ouster"])
def test_a_batchs_columns_make_no_nonsense_of_its_plain_files(cli, name):
    Path("in").mkdir()
    contents, xyz, columns = forms(STREET[:9000])[name]
    np.ascontiguousarray(contents).tofile("in/other.bin")
    STREET[: 3 * 13 * 19 * 20].tofile("in/plain.bin")  # whole rows of every layout
    ran = cli("batch", "in", "-o", "out", "--voxel-size=1", "--jobs=1", "--columns", columns, "--json")
    assert counts(ran) == (1, 0, 1) and "plain.bin: plainly has rows of 4" in ran.err
    assert voxcli.load("out/other.npz").counts.sum() == len(xyz)


def test_real_files_of_other_types(data):
    with pytest.raises(voxcli.DataError, match=r"3 float64.*--columns x:f8,y:f8,z:f8$"):
        voxcli.read(data / "odd/doubles.bin")
    cloud = voxcli.read(data / "odd/doubles.bin", columns="x:f8,y:f8,z:f8")
    assert_same_bits(cloud["z"], np.fromfile(data / "odd/doubles.bin")[2::3])
    with pytest.raises(voxcli.DataError, match="values that no sensor gives"):
        voxcli.read(data / "mmdet3d/scannet/semantic_mask/scene0000_00.bin")


def test_odd_but_true_rows_of_four_pass():
    random, line = np.random.default_rng(2), np.linspace(0, 10, 900)
    cloud, zeros = random.random((900, 4)) * [9, 9, 2, 1], 0 * line
    tables = [
        np.column_stack(columns)
        for columns in (
            [zeros, line, zeros, line / 10],
            [line] * 4,
            [line[::-1]] * 4,
            [line, zeros, zeros, zeros],
        )
    ]
    tables += [random.uniform(-1e9, 1e9, (900, 4)), random.random((900, 4)) * [50, 3, 50, 3]]
    tables += [np.repeat(random.random((600, 4)), 5, 0), np.vstack([cloud, cloud + 10])]
    tables += [np.tile(cloud[:count], (900, 1)) for count in range(2, 25)]
    for mark, share in ((np.nan, 0.5), (np.inf, 0.5), (np.finfo("f4").max, 0.5), (1e36, 0.01), (1e-17, 0.5)):
        tables.append(np.where(random.random((900, 1)) < share, [mark] * 3 + [0], cloud))
    for shape in ((6, 6, 6), (4, 4, 2), (32, 32, 32), (2, 10, 3)):
        cells = np.indices(shape).reshape(3, -1).T
        tables += [np.column_stack([cells[:, ::-1] * 0.1, random.random(len(cells))])]
        tables += [np.column_stack([cells + 0.5, cells[:, 2]])]
    for table in tables:
        table.astype("f4").tofile("a.bin")
        assert_same_bits(voxcli.read("a.bin")["y"], table[:, 1].astype("f4"))


CODES = {"f2": "e", "f4": "f", "f8": "d", "u1": "B", "u2": "H", "u4": "I", "i1": "b", "i2": "h", "i8": "q"}


@given(
    st.lists(st.sampled_from(list(CODES)), min_size=3, max_size=7),
    st.sampled_from("<>"),
    st.integers(0, 9),
    st.integers(1, 12),
    st.randoms(),
)
def test_any_record_as_struct_reads_it(kinds, order, padding, rows, random):
    names = ["x", "y", "z", *"abcd"][: len(kinds)]
    random.shuffle(names)
    columns, codes = (
        [f"{name}:{order}{kind}" for name, kind in zip(names, kinds, strict=True)],
        [*map(CODES.get, kinds)],
    )
    if padding:
        columns.insert(place := random.randint(0, len(kinds)), f"_:{padding}")
        codes.insert(place, f"{padding}x")
    values = [[random.randint(1, 100) for _ in kinds] for _ in range(9)]
    Path("a.bin").write_bytes(b"".join(struct.pack(order + "".join(codes), *row) for row in values))
    chunks = list(read_chunks("a.bin", Reading(columns=tuple(columns)), rows))
    assert chunks[0].names == tuple(names) and max(map(len, chunks)) <= rows
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        assert_same_bits(np.concatenate([chunk[name] for chunk in chunks]), np.array(values, kind)[:, place])


@pytest.mark.parametrize(
    "columns", ["x,y,z,_,ring:uint16,_:u1,_:V1", " X, Y:F4, Z:float32, _:4, Ring:<u2, _:2"]
)
def test_other_spellings(columns):
    Path("a.bin").write_bytes(struct.pack("<4fH2x", 1, 2, 3, 4, 5))
    cloud = voxcli.read("a.bin", columns=columns)
    assert {name: cloud[name][0] for name in cloud.names} == {"x": 1, "y": 2, "z": 3, "ring": 5}


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ("x:f32,y,z", "digit counts bytes"),
        ("x,y,z,ring:u16", "digit counts bytes"),
        ("x:float,y,z", "digit counts bytes"),
        ("x,y,z,name:object", "NumPy type"),
        ("x,y,z,_:0", "_:N"),
        ("x,y,_:4", "name x, y, z"),
        ("x,y,z,x:f8", "once each"),
        ("ncl", "one of nclt, oxford"),
    ],
)
def test_wrong_columns(cli, columns, words):
    ran = cli("info", SAMPLES / "street.bin", "--columns", columns)
    assert ran.status == 2 and words in ran.err


def test_a_truncated_file_of_records():
    Path("a.bin").write_bytes(bytes(8 * 5 + 3))
    with pytest.raises(voxcli.DataError, match="5 rows of 8 bytes and 3 bytes of row 6"):
        voxcli.read("a.bin", columns="nclt")


def test_nclt_keeps_a_point_on_a_border():
    steps = np.arange(0, 40_001, 20)
    Path("a.bin").write_bytes(b"".join(struct.pack("<3H2B", step, 20_000, 20_000, 7, 3) for step in steps))
    cloud = voxcli.read("a.bin", columns="NCLT")
    assert cloud.names == ("x", "y", "z", "intensity", "ring") and (
        cloud["intensity"][0],
        cloud["ring"][0],
    ) == (7, 3)
    assert voxcli.voxelize(cloud, voxcli.Grid(0.1)).counts.tolist() == [1] * len(steps)
    Path("a.bin").write_bytes(struct.pack("<4HIQ4x", *[44444] * 4, 0, 0))
    with pytest.raises(voxcli.DataError, match="log of packets"):
        voxcli.read("a.bin", columns="nclt")


@pytest.mark.parametrize(("time", "code"), [(1691936557946849179, "<5fiB"), (1691936557946849180, "<5fiBf")])
def test_the_time_of_an_aeva_scan_tells_its_layout(time, code):
    values = (1, 2, 3, 4, 5, 6, 7, 8)[: 7 + code.endswith("f")]
    Path(f"{time}.bin").write_bytes(struct.pack(code, *values))
    cloud = voxcli.read(f"{time}.bin", columns="helipr-aeva")
    assert tuple(cloud[name][0] for name in cloud.names) == values


@pytest.mark.parametrize("name", ["oxford", "nclt", "ouster"])
def test_streamed_and_in_a_batch(cli, every_strategy, name):
    contents, xyz, columns = forms(STREET[::40] + np.float32(0.0003))[name]
    Path("in").mkdir()
    np.ascontiguousarray(contents).tofile("in/a.bin")
    job = "--voxel-size", 0.5, "--columns", columns
    assert every_strategy("voxelize", "in/a.bin", *job).json["points"] == len(xyz)
    cells = {tuple(np.floor(np.round(point, 9) / 0.5)) for point in xyz.astype("f8")}
    assert len(voxcli.load("out/a.npz")) == len(cells)
    assert counts(cli("batch", "in", "-o", "all", *job, "--json")) == (1, 0, 0)
    assert Path("all/a.npz").read_bytes() == Path("out/a.npz").read_bytes()


def test_tables_skip_columns_and_keep_their_types(cli):
    Path("a.txt").write_text("tree 1 2 3 8 4.5\n")
    np.save("a.npy", [[7, 1, 2, 3, 8, 4.5]])
    for path in ("a.txt", "a.npy"):
        cloud = voxcli.read(path, columns="_,x,y,z,_,intensity")
        assert {name: cloud[name][0] for name in cloud.names} == {"x": 1, "y": 2, "z": 3, "intensity": 4.5}
        assert not cloud.warnings
        assert (
            "types of --columns are not used" in cli("info", path, "--columns", "_,x,y,z,_,intensity:u1").err
        )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    st.sampled_from(["f4", "f8", "f2", ">f4", "i2", "u1", "i4"]),
    st.integers(1, 9),
    st.sampled_from([1, 2, 3, 9, 13, 30, 61, 120, 500]),
    st.sampled_from([3, 4, 5, 9, 20]),
    st.integers(0, 999),
)
def test_any_bytes_are_read_or_refused_clearly(kind, width, rows, assumed, seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(rows, width)) * random.choice([0, 1, 50], width)
    contents = bytearray((table.T if seed % 3 == 0 else table).astype(kind).tobytes() * (1 + seed % 2))
    for place in random.integers(0, len(contents), len(contents) // 4 * (seed % 5 == 0)):
        contents[place] = random.choice([0, 127, 128, 255])
    Path("a.bin").write_bytes(contents)
    reading = Reading(expected_columns=("x", "y", "z", *map(str, range(assumed - 3))))
    try:
        (cloud,) = read_chunks("a.bin", reading, None)
    except voxcli.DataError as error:
        assert str(error).startswith("a.bin: ")
    else:
        assert cloud.fields.array.tobytes() == contents
