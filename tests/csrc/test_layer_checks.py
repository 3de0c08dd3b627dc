"""As `test_checks.py`, for `voxcli.nn`. Each case changes one thing about a call that works."""

import numpy as np
import pytest

native = pytest.importorskip("_voxcli_kernels")

INDEX, COUNTS = np.int32([1, -1, 0, 1, 2]), np.int32([1, 2, 1])


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def call(name, **changes):
    common = {"index": INDEX, "threads": 2}
    grouper = native.BatchGrouper(native.kernels_for("portable"))
    lattice = native.lattice((1, 1, 1), (0, 0, 0), (0, 0, 0), (4, 3, 2))
    good = {
        "group": {"points": ones(5, 3), "batch": np.arange(5), "lattice": lattice, "threads": 2},
        "reduce_by_voxel": {
            **common,
            "features": ones(5, 2),
            "counts": COUNTS,
            "how": 2,
            "reduced": ones(3, 2),
            "winners": ones(3, 2, dtype="i4"),
        },
        "copy_to_points": {
            **common,
            "values": ones(3, 4, dtype="u1"),
            "filler": ones(4, dtype="u1"),
            "copies": ones(5, 4, dtype="u1"),
        },
        "copy_to_winners": {
            **common,
            "values": ones(3, 2),
            "winners": ones(3, 2, dtype="i4"),
            "copies": ones(5, 2),
        },
    }
    return getattr(grouper if name == "group" else native, name)(**good[name] | changes)


BY_INDEX = ("reduce_by_voxel", "copy_to_points", "copy_to_winners")


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("group", {"points": ones(5, 2)}, "three columns"),
        ("group", {"batch": np.arange(4)}, "each point"),
        ("group", {"batch": np.arange(5, dtype="i2")}, "int32"),
        ("reduce_by_voxel", {"features": ones(5, 2, dtype="i4")}, "floats"),
        ("reduce_by_voxel", {"features": ones(5, 4)[:, ::2]}, "side by side"),
        ("reduce_by_voxel", {"features": ones(5, 2)[::-1]}, "side by side"),
        ("reduce_by_voxel", {"features": ones(5, 2, dtype="f8")}, "result"),
        ("reduce_by_voxel", {"counts": COUNTS[:2]}, "result"),
        ("reduce_by_voxel", {"how": 4}, "no such reduction"),
        ("reduce_by_voxel", {"winners": None}, "winners"),
        ("reduce_by_voxel", {"winners": ones(3, 1, dtype="i4")}, "winners"),
        ("copy_to_points", {"filler": ones(3, dtype="u1")}, "as long as"),
        ("copy_to_winners", {"winners": ones(2, 2, dtype="i4")}, "winner"),
        ("copy_to_winners", {"copies": ones(5, 2, dtype="f2")}, "result"),
        ("copy_to_winners", {"values": ones(3, 2, dtype="u1")}, "bytes"),
        *((name, {"index": INDEX[:4]}, "point") for name in BY_INDEX),
        *((name, {"threads": 0}, "thread") for name in (*BY_INDEX, "group")),
    ],
)
def test_a_bad_length_or_type(name, changes, words):
    call(name)
    with pytest.raises(ValueError, match=words):
        call(name, **changes)


@pytest.mark.parametrize("row", [3, -2, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("name", BY_INDEX)
def test_a_row_that_is_not_there(name, row):
    with pytest.raises(IndexError, match="no voxel"):
        call(name, index=np.int32([0, 1, 2, 0, row]))
