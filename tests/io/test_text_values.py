"""Text's long integers, columns named in comments, and lines that are costly to judge."""

import json
import subprocess

import numpy as np
import pytest
from support import VOXCLI

import voxcli
from voxcli.cloud import concatenate
from voxcli.io.reading import Reading, read_chunks
from voxcli.io.text import layout as text_layout

LONG = 1700000000123456789


@pytest.fixture(params=[None, 500], ids=["whole", "in chunks"])
def read(request, tmp_path):
    def read(text, name="a.txt", **options):
        (tmp_path / name).write_text(text)
        return concatenate(list(read_chunks(tmp_path / name, Reading(**options), request.param)))

    return read


def column(early, late, name="t"):
    return f"x,y,z,{name}\n" + f"1,2,3,{early}\n" * 1200 + f"1,2,3,{late}\n"


@pytest.mark.parametrize("name", ["t", "tree", "label"])
@pytest.mark.parametrize(
    ("early", "late"),
    [(0, LONG), ("0.0", LONG), (-1, -LONG), (LONG, 2**64 - 1), (-1, 2**63 - 1), (0, 2**53 + 1)],
)
def test_long_integers_anywhere_in_a_column(read, name, early, late):
    cloud = read(column(early, late, name))
    assert (cloud[name][[0, -1]].tolist(), cloud.warnings) == ([int(str(early).removesuffix(".0")), late], ())


@pytest.mark.parametrize(
    ("early", "late"), [(0.5, LONG), (LONG, ""), (LONG, 0.5), (-1, 2**64 - 1), (0, 10**25 + 1)]
)
def test_long_integers_that_no_type_holds(read, early, late):
    assert "t has long integers" in read(column(early, late)).warnings[0]


def test_large_floats_stay_floats(read):
    cloud = read(column(0, "1.5e300"))
    assert (cloud["t"][-1], cloud.warnings) == (1.5e300, ())


def test_a_number_beyond_its_declared_float(read):
    header = "ply\nformat ascii 1.0\nelement vertex 1\n" + "".join(
        f"property float {name}\n" for name in "xyze"
    )
    with pytest.raises(voxcli.DataError, match=r"e is declared as float32 but holds 1e\+300"):
        read(header + "end_header\n1 2 3 1e300\n", "a.ply")


COLMAP = """# 3D point list with one line of data per point:
#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)
# Number of points: 3, mean track length: 2
907 1.5 2.5 3.5 255 128 0 0.25 1 2 3 4{}
12 4.5 5.5 6.5 1 2 3 0.5 1 2 3 4
455 7.5 8.5 9.5 4 5 6 0.75 1 2 3 4
"""


@pytest.mark.parametrize(
    "text",
    [
        COLMAP.format(""),
        COLMAP.format(" 5 6" * 3000),
        *(
            f"{comment}\n907 1.5 2.5 3.5\n12 4.5 5.5 6.5\n455 7.5 8.5 9.5\n"
            for comment in ("# id x y z", "% Columns: id, x, y, z", "// fields = id x y z")
        ),
        "# coordinates: x y z\n1.5 2.5 3.5 907\n4.5 5.5 6.5 12\n7.5 8.5 9.5 455\n",
    ],
    ids=range(6),
)
def test_columns_named_in_a_comment(read, text):
    cloud = read(text)
    assert cloud.table("xyz", float).tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5], [7.5, 8.5, 9.5]]
    assert "TRACK" not in text or cloud["green"].tolist() == [128, 2, 5]


def test_a_comment_that_names_only_some_columns(read):
    text = "# id x y z and more\n907 1.5 2.5 3.5 1\n12 4.5 5.5 6.5 1\n"
    with pytest.raises(voxcli.DataError, match="does not name all 5 columns"):
        read(text)
    assert read(text, columns=("id", "x", "y", "z", "e"))["x"].tolist() == [1.5, 4.5]


@pytest.mark.parametrize("filler", [" ", ",", "\t", "(", "\n", "# a"])
def test_long_runs_of_one_thing(read, filler):
    """A cost that grew with the square of the run would take hours."""
    text = "#" * (filler == "# a") + f"Site{filler * 300_000}A\nx y z\n1 2 3\n"
    if filler == "\n":
        text = f"x y z\n1 2 3{filler * 300_000}"
    assert read(text).table("xyz", float).tolist() == [[1, 2, 3]]


def test_wide_text_is_judged_by_few_cells(read, monkeypatch):
    judged, is_number = [], text_layout.is_number
    monkeypatch.setattr(text_layout, "is_number", lambda cell: judged.append(1) or is_number(cell))
    with pytest.raises(voxcli.DataError, match="10,000 fields, and the limit is 4,096"):
        read(("1.5," * 9999 + "1.5\n") * 100)
    assert not judged
    assert len(read(("1.5," * 1999 + "1.5\n") * 300).names) == 2000
    assert len(judged) < 300 * 2000


@pytest.mark.slow
def test_wide_text_stays_within_a_memory_limit(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.random.RandomState(0).rand(1000, 2000) * 9, "%.2f")
    command = ["downsample", "a.txt", "--voxel-size", "3", "--memory-limit", "120M", "-o", "a.csv", "--json"]
    ran = subprocess.run([*VOXCLI, *command], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(ran.stdout)["peak_memory_bytes"] <= 120e6
