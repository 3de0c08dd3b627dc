"""PLY, PCD, text and NumPy files in the shapes that tools and people save them, sound and broken."""

import contextlib
import io
import random
import struct

import numpy as np
import pytest

import voxcli
from voxcli.io.reading import Reading, read_chunks

POINTS = [[1.5, 2.25, 3], [4, 5.5, -6.75]]
XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
ASCII_PLY = f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}{FACES}end_header\n"
ASCII_PLY += "1.5 2.25 3\n4 5.5 -6.75\n3 0 1 0\n2 0 1\n"
PCD = "VERSION .7\nFIELDS {}\nSIZE {}\nTYPE {}\nCOUNT {}\nWIDTH {n}\nHEIGHT 1\nPOINTS {n}\nDATA {data}\n"
ASCII_PCD = PCD.format("X Y Z", "4 4 4", "F F F", "1 1 1", n=2, data="ascii") + "1.5 2.25 3\n4 5.5 -6.75\n"
BIG_PLY = (
    f"ply\r\nformat binary_big_endian 1.0\r\ncomment \xff\r\n{FACES}element vertex 2\nproperty double Z\n"
    "property list uchar short links\nproperty float32 X\nproperty float y\nend_header\r\n"
).encode("latin-1") + struct.pack(
    ">B3iB2idBhffdBff", 3, 0, 1, 0, 2, 0, 1, 3, 1, 9, 1.5, 2.25, -6.75, 0, 4, 5.5
)
PADDED_PCD = PCD.format(
    "x y z _ intensity _ ring", "4 4 4 1 4 1 2", "F F F U F U U", "1 1 1 4 1 0 1", n=2, data="binary"
).encode() + b"".join(struct.pack("<3f4xfH", *point, 0.5, 7) for point in POINTS)


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


SOUND = [
    ("a.PLY", ASCII_PLY),
    ("a.ply", ASCII_PLY.replace("\n", "\r")),
    ("a.ply", BIG_PLY),
    ("a.pcd", ASCII_PCD),
    ("a.pcd", PADDED_PCD),
    ("a.csv", "\ufeffZ;X;Y\r\n3;1,5;2,25\r\n;;\r\n-6,75;4;5,5\r\n\r\n"),
    ("a.csv", 'Site 4,,\n"x","y","z"\n"1.5","2.25","3"\n4,5.5,-6.75,\n'),
    ("a.csv", ",name,Easting (m),Northing (m),Elevation (m)\n0,P 1,1.5,2.25,3\n1,P 2,4,5.5,-6.75"),
    ("a.txt", "//X,Y,Z\n2\n1.5, 2.25, 3\n4, 5.5, -6.75\n"),
    ("a.xyz", "My first survey\n  1.5\t2.25  3\n\n# a note\n4 5.5 -6.75\n"),
    ("a.csv", "name,x,y,z\n,m,m,m\n#1,1.5,2.25,3\n#2,4,5.5,-6.75\n"),
    ("a.txt", "Scan of 1 3 2024\nx y z\n1.5 2.25 3\n4 5.5 -6.75\n"),
    ("a.asc", "1,5 2,25 3\n4 5,5 -6,75\n"),
    ("a.pts", "1\n1.5 2.25 3\n1\n4 5.5 -6.75\n"),
    ("a.npy", saved(np.save, np.array(POINTS, ">f4"))),
    ("a.npy", saved(np.save, np.asfortranarray(POINTS))),
    ("a.npz", saved(np.savez_compressed, points=POINTS, label=[1, 2])),
    ("a.npz", saved(np.savez, **dict(zip("XYZ", np.transpose(POINTS), strict=True)))),
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return voxcli.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(("name", "content"), SOUND, ids=range(len(SOUND)))
def test_sound_files(read, name, content):
    assert read(name, content).table("xyz", float).tolist() == POINTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", "", "empty"),
        ("a.foo", "1 2 3", "ply, pcd, las"),
        ("a.bin", "version https://git-lfs.github.com/spec/v1\noid 1", "Git LFS"),
        ("a.laz", "\n<!DOCTYPE html><html>", "HTML"),
        ("a.ply", ASCII_PLY.replace("vertex 2", "vertex 3"), "line 12|promises"),
        ("a.ply", ASCII_PLY.replace("vertex 2", "vertex 1"), "promises 1 points"),
        ("a.ply", ASCII_PLY.replace("float y", "uchar y"), "uint8 but holds 2.25"),
        ("a.ply", BIG_PLY.replace(b"vertex 2", b"vertex 9000000000"), "9,000,000,000 points .* holds 2"),
        ("a.pcd", PADDED_PCD.replace(b" 2\nHEIGHT 1\nPOINTS 2", b" 1\nHEIGHT 1\nPOINTS 1"), "goes on"),
        ("a.csv", "x,y,z\n1,2,3\n4,five,6\n", "line 3 has 'five' for y"),
        ("a.csv", "x,y,z\n1,,3\n4,5,6\n", "line 2"),
        ("a.csv", "x,y,z\n1,oops,bad\n4,5,6\n", "line 2"),
        ("a.csv", "x,y,z\n1,2,3\n4,5\n", "line 3 has 2 values"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 values"),
        ("a.csv", "x,y,z\n#DIV/0!,2,3\n4,5,6\n", "line 2 has '#DIV/0!'"),
        ("a.csv", "1,2,3\n####,5,6\n", "line 2 has '####'"),
        ("a.csv", "x,y,z\n1 m,2 m,3 m\n", "line 2"),
        ("a.csv", "x,y,z\n1;2\n", "line 2"),
        ("a.csv", "u,v,w\n1,2,3\n", "--columns"),
        ("a.csv", "1,.5,.5,.5\n2,.5,.5,.5\n3,.5,.5,.5\n", "--columns id,x,y,z"),
        ("a.txt", "1,234\t2,345\t3\n", "decimals or thousands"),
        ("a.txt", "1 2 3".encode("utf-16"), "UTF-8"),
        ("a.npy", saved(np.save, np.ones((100, 3)))[:-24], "100 points .* holds 99"),
        ("a.npy", saved(np.save, np.ones((50, 3))) + bytes(1200), "50 points .* goes on"),
        ("a.npy", saved(np.save, np.array([None])), "pickled"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_broken_files(read, name, content, message):
    with pytest.raises(voxcli.DataError, match=f"{name}: .*({message})"):
        read(name, content)


def test_padding_is_no_field(read):
    cloud = read("a.pcd", PADDED_PCD)
    assert cloud.names == ("x", "y", "z", "intensity", "ring")
    assert (cloud["intensity"][1], cloud["ring"][1]) == (0.5, 7)


@pytest.mark.parametrize(
    ("data", "body"), [("binary", struct.pack("<3fI", 1, 2, 3, 0xFFC81020)), ("ascii", b"1 2 3 4291301408\n")]
)
def test_a_packed_colour_that_is_a_nan(read, data, body):
    cloud = read(
        "a.pcd", PCD.format("x y z rgb", "4 4 4 4", "F F F F", "1 1 1 1", n=1, data=data).encode() + body
    )
    assert cloud.table(("red", "green", "blue"), int).tolist() == [[200, 16, 32]]


def test_text_keeps_digits_that_its_header_would_lose(read):
    assert read("a.ply", ASCII_PLY.replace("2.25", "4877429.621"))["y"][0] == 4877429.621
    assert read("a.csv", "x,y,z,t\n1,2,3,1700000000000000001\n")["t"].tolist() == [1700000000000000001]


def test_text_types_do_not_depend_on_chunks(read, tmp_path):
    cloud = read("a.csv", "x,y,z,tree,mass\n" + "1,2,3,4,5\n" * 1500 + "1,2,3,4,5.5\n")
    for chunk in (cloud, *read_chunks(tmp_path / "a.csv", Reading(), 400)):
        assert (chunk["tree"].dtype, chunk["mass"].dtype) == (np.int32, np.float64)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about mangled .npy headers
@pytest.mark.parametrize(("name", "content"), SOUND, ids=range(len(SOUND)))
@pytest.mark.slow
def test_mutations_give_a_cloud_or_our_error(read, name, content):
    chance = random.Random(0)
    for _ in range(150):
        mutant = bytearray(content.encode() if isinstance(content, str) else content)
        start = chance.randrange(len(mutant))
        filler = chance.choice([b"", b"9" * 12, b"\n", b"-", b" ", b'"', chance.randbytes(1)])
        mutant[start : start + chance.choice([0, 1, 1, 5, 999])] = filler
        with contextlib.suppress(voxcli.DataError):
            cloud = read(name, bytes(mutant))
            assert {len(values) for values in cloud.fields.values()} == {len(cloud)}
