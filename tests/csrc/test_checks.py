"""A direct call of the kernels with a bad length, type or index raises, and touches no memory it should not.

Each case changes one thing about a call that works. `scripts/sanitize` runs them under AddressSanitizer.
"""

import threading

import numpy as np
import pytest

native = pytest.importorskip("_voxcli_kernels")

POINTS, VOXELS = 2500, 50  # several blocks of the field kernels


@pytest.fixture(params=native.instruction_sets())
def kernels(request):
    return native.kernels_for(request.param)


def lattice(size=1.0, anchor=0.0, offset=0.0, shape=(4, 3, 2)):
    return native.lattice((1, 1, size), (0, 0, anchor), (0, 0, offset), shape)


def column(length=POINTS):
    return native.column(np.arange(length, dtype="f4").view("u1").reshape(length, 4), "f", False, 0, 0)


def steps(**changes):
    plain = {"sensor": (0, 0, 0), "min_range": None, "max_range": None, "drop_boxes": (), "view": 0}
    plain |= {"camera": (), "image_size": (0, 0), "motions": (), "crop": (), "columns": [3], "time_lag": 0}
    return native.Steps(**{"factors": []} | plain | changes)


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


ROWS = np.arange(POINTS, dtype="i4") % VOXELS
COUNTS = np.full(VOXELS, POINTS // VOXELS, "i4")


def good_arguments(name):
    """In the order of the function's parameters."""
    members, xyz = {"rows": ROWS, "counts": COUNTS}, [column()] * 3
    picked, values = ones(VOXELS, dtype="i4"), ones(VOXELS, dtype="f8")
    return {
        "places": {"xyz": xyz, "borders": [native.Border(0, 1, 0, 0, 0, False)] * 3, "out": ones(POINTS, 3)},
        "first_points": {**members, "out": picked},
        "lowest_points": {"column": column(), **members, "out": picked},
        "nearest_points": {"xyz": xyz, **members, "out": picked},
        "averages": {"column": column(), **members, "base": np.zeros(VOXELS), "out": values},
        "extremes": {"column": column(), **members, "largest": True, "out": values},
        "votes": {"column": column(), **members, "out": values},
        "middles": {"column": column(), **members, "out": ones(3, VOXELS, dtype="f8")},
        "partition": {
            "records": ones(9, 4, dtype="u1"),
            "keys": np.arange(9),
            "borders": np.array([3, 6]),
            "out": ones(9, 4, dtype="u1"),
            "ends": np.arange(3),
        },
        "add_wide": {
            "values": ones(POINTS, 3),
            "rows": ROWS,
            "places": np.arange(VOXELS, dtype="i4") - 40,
            "out": ones(10, 3, dtype="f8"),
        },
        "bounds": {"points": ones(20, 3), "threads": 1},
        "may_have_origin": {"points": ones(20, 3)},
        "dynamic_voxelize": {"points": ones(20, 3), "lattice": lattice()},
        "nearest_cells": {"points": ones(20, 3), "lattice": lattice(), "swap": False, "out": ones(20, 4)},
        "unpack": {"packed": ones(6, 2), "counts": np.array([1, 3, 2], "i4"), "max_points": 3, "how": 0},
        "prepare": {
            "points": ones(20, 4),
            "steps": steps(),
            "out": ones(20, 4),
            "rows": ones(20, dtype="i4"),
            "first_row": 2**31 - 21,
        },
        "scatter_sum": {
            "features": ones(6, 2),
            "starts": np.array([0, 2, 6]),
            "order": np.arange(6),
            "out": ones(3, 2),
        },
        "scatter": {
            "out": ones(3, 4),
            "axis": 0,
            "index": np.full((5, 4), 2),
            "source": ones(5, 4),
            "mode": 1,
        },
        "trace_beams": {
            "points": ones(20, 3),
            "sensors": np.array([[0, 0, -(2**43)], [2**43, 0, 0]]),
            "which": ones(20, dtype="u4"),
            "lattice": lattice(),
            "threads": 1,
            "out": np.zeros((2, 3, 4), "u1"),
        },
        "sum_last_axis": {"values": ones(3, 5), "out": ones(3)},
        "trunc": {"values": ones(3, 5), "out": ones(3, 5)},
    }[name]


def function_of(kernels, name):
    if name in ("sum_last_axis", "trunc") and not kernels.has_elementwise:
        pytest.skip("inapplicable: this instruction set leaves the operator to NumPy")
    return getattr(kernels.columns if hasattr(kernels.columns, name) else kernels, name)


ONE_COLUMN = ["lowest_points", "averages", "extremes", "votes", "middles"]
BY_VOXEL = ["first_points", "nearest_points", *ONE_COLUMN]
USING_COUNTS = ["nearest_points", "averages", "votes", "middles"]
WITH_POINTS = ["bounds", "may_have_origin", "dynamic_voxelize", "nearest_cells", "prepare", "trace_beams"]
WITH_RESULT = [*BY_VOXEL, "places", "partition", "nearest_cells", "prepare", "scatter_sum", "trace_beams"]
WITH_RESULT += ["sum_last_axis", "trunc"]

# The function, the arguments that replace good ones, and words of the message.
BAD_VALUES = [
    *((name, {"column": column(POINTS - 1)}, "for each point") for name in ONE_COLUMN),
    *(
        (name, {"xyz": [column(), column(), column(10)]}, "for each point")
        for name in ("places", "nearest_points")
    ),
    *((name, {"counts": COUNTS[:-1]}, "for each voxel") for name in BY_VOXEL),
    ("first_points", {"rows": ROWS[:3]}, "more voxels than points"),
    ("first_points", {"rows": ROWS.clip(1)}, "no point"),
    ("add_wide", {"rows": ROWS[:-1]}, "each point"),
    ("add_wide", {"values": ones(POINTS, 3, dtype="f8")}, "float32"),
    ("add_wide", {"values": ones(POINTS, 4)}, "as many columns"),
    *((name, {"counts": COUNTS + 1}, "counts") for name in USING_COUNTS),
    *((name, {"counts": changed(COUNTS, [0, 1], [0, 100])}, "counts") for name in USING_COUNTS),
    *((name, {"counts": changed(COUNTS, [0, 1], [-1, 101])}, "counts") for name in USING_COUNTS),
    # These counts have the right sum, but give a voxel too little room for its values.
    *(
        (name, {"counts": changed(COUNTS, voxels, [1, 99])}, "counts")
        for name in ("votes", "middles")
        for voxels in ([0, 1], [-1, 0])
    ),
    ("averages", {"base": np.zeros(VOXELS - 1)}, "base"),
    ("middles", {"out": ones(3, VOXELS - 1, dtype="f8")}, "for each voxel"),
    ("places", {"out": ones(POINTS, 2)}, "table"),
    ("places", {"out": ones(POINTS, 3, dtype="f2")}, "table"),
    ("partition", {"keys": np.arange(10)}, "one key"),
    ("partition", {"borders": np.arange(256), "ends": np.arange(257)}, "too many slabs"),
    ("partition", {"borders": np.array([6, 3])}, "ascend"),
    ("partition", {"out": ones(9, 3, dtype="u1")}, "shape"),
    ("partition", {"ends": np.arange(2)}, "one end"),
    *((name, {"points": ones(20, 2)}, "three columns") for name in WITH_POINTS),
    *(
        (name, {"points": ones(20, 4, dtype="f8")}, "float32")
        for name in ("may_have_origin", "nearest_cells", "prepare")
    ),
    *((name, {"threads": -1}, "thread") for name in ("bounds", "trace_beams")),
    ("nearest_cells", {"out": ones(20, 3)}, "result"),
    ("unpack", {"max_points": 2}, "from 1 to max_points"),
    ("unpack", {"counts": np.array([3, 0, 3], "i4")}, "from 1 to max_points"),
    ("unpack", {"counts": np.array([1, 3, 3], "i4")}, "add up"),
    ("unpack", {"how": 7}, "reduction"),
    ("prepare", {"out": ones(20, 3)}, "result"),
    ("prepare", {"out": ones(20, 4, dtype="f2")}, "result"),
    ("prepare", {"rows": ones(19, dtype="i4")}, "room"),
    ("prepare", {"first_row": -1}, "rows must be from"),
    ("prepare", {"first_row": 2**31 - 20}, "rows must be from"),
    *(
        ("scatter_sum", {"starts": np.array(starts)}, "ascend")
        for starts in ([1, 2, 3], [0, 3, 2], [0, -1, 2], [0, 2, 7], [0, -(2**63), 2])
    ),
    ("scatter_sum", {"starts": np.arange(0), "out": ones(0, 2)}, "ascend"),
    ("scatter_sum", {"order": np.arange(6, dtype="i2")}, "order"),
    ("scatter_sum", {"order": np.arange(6).reshape(2, 3)}, "order"),
    ("scatter_sum", {"out": ones(3, 1)}, "sums"),
    ("scatter_sum", {"features": ones(6, 2, dtype="f8")}, "sums"),
    *(("scatter", {"axis": axis}, "axis") for axis in (-1, 2)),
    *(("scatter", {"mode": mode}, "no such mode") for mode in (-1, 3)),
    ("scatter", {"index": np.arange(3)}, "dimensions"),
    ("scatter", {"source": ones(20)}, "dimensions"),
    ("scatter", dict.fromkeys(("out", "index", "source"), np.zeros([1] * 6, "i8")), "dimensions"),
    ("scatter", {"index": ones(5, 4, dtype="i1")}, "int32"),
    ("scatter", {"source": ones(5, 4, dtype="f2")}, "target's type"),
    ("scatter", {"source": ones(4, 4)}, "shape of the index"),
    ("scatter", {"out": ones(3, 3)}, "larger"),
    ("scatter", {"out": ones(3, 4, dtype="i2"), "source": ones(5, 4, dtype="i2")}, "no kernel"),
    ("scatter", {"out": ones(3, 4, dtype="c16"), "source": ones(5, 4, dtype="c16"), "mode": 0}, "no kernel"),
    ("trace_beams", {"sensors": np.zeros((2, 2), "i8")}, "sensors must"),
    ("trace_beams", {"sensors": np.zeros((0, 3), "i8"), "which": None}, "one sensor"),
    ("trace_beams", {"which": ones(19, dtype="u4")}, "one sensor"),
    *(("trace_beams", {"sensors": np.full((2, 3), far)}, "too far") for far in (2**43 + 1, -(2**63))),
    ("trace_beams", {"out": np.zeros((4, 3, 2), "u1")}, "state"),
    ("trace_beams", {"lattice": lattice(shape=(2**27 + 1, 1, 1))}, "too long"),
    *(
        ("trace_beams", {"lattice": lattice(**odd)}, "cannot hold")
        for odd in ({"size": 1e-60}, {"size": 1e60}, {"anchor": 1e60}, {"offset": 1e305})
    ),
    ("sum_last_axis", {"values": ones()}, "an axis"),
    ("sum_last_axis", {"out": ones(4)}, "shape"),
    ("trunc", {"out": ones(3)}, "shape"),
    *((name, {"values": ones(3, 5, dtype="i1")}, "float16") for name in ("sum_last_axis", "trunc")),
    *((name, {"values": ones(3, 5, dtype="f2")}, "values' type") for name in ("sum_last_axis", "trunc")),
]
BAD_INDICES = [
    ("add_wide", {"rows": changed(ROWS, -1, VOXELS)}, "row"),
    ("add_wide", {"out": ones(9, 3, dtype="f8")}, "row"),
    *(
        (name, {"rows": changed(ROWS, place, row)}, "row")
        for name in BY_VOXEL
        for place, row in [(0, -1), (1500, VOXELS), (-1, 2**31 - 1), (-1, -(2**31))]
    ),
    *(("prepare", {"steps": steps(columns=[number])}, "column") for number in (-2, 4)),
    *(("scatter_sum", {"order": changed(np.arange(6), 5, row)}, "row") for row in (-1, 6)),
    *(("scatter", {"index": np.full((5, 4), place)}, "place") for place in (-1, 3)),
    ("trace_beams", {"which": changed(ones(20, dtype="u4"), -1, 2)}, "sensor"),
]


@pytest.mark.parametrize(
    ("error", "name", "changes", "words"),
    [(ValueError, *case) for case in BAD_VALUES] + [(IndexError, *case) for case in BAD_INDICES],
)
def test_a_bad_argument_is_refused(kernels, error, name, changes, words):
    function, good = function_of(kernels, name), good_arguments(name)
    function(*good.values())
    with pytest.raises(error, match=words):
        function(*(good | changes).values())


@pytest.mark.parametrize("name", WITH_RESULT)
def test_a_result_that_is_too_short_is_refused(kernels, name):
    good = good_arguments(name)
    with pytest.raises(ValueError, match=r"result|table|sums|state"):
        function_of(kernels, name)(*(good | {"out": good["out"][:-1].copy()}).values())


@pytest.mark.parametrize("name", [*WITH_RESULT, "scatter"])
def test_a_result_is_never_written_to_a_copy(kernels, name):
    good = good_arguments(name)
    with pytest.raises(TypeError):
        function_of(kernels, name)(*(good | {"out": good["out"].repeat(2, -1)[..., ::2]}).values())


@pytest.mark.parametrize(
    ("name", "indices"),
    [
        *((name, "rows") for name in BY_VOXEL),
        ("partition", "ends"),
        ("scatter_sum", "starts"),
        ("trace_beams", "which"),
        ("trace_beams", "sensors"),
    ],
)
def test_a_result_may_not_overwrite_indices(kernels, name, indices):
    good = good_arguments(name)
    out, given = good["out"], good[indices]
    memory = np.zeros(max(out.nbytes, given.nbytes), "u1")
    good["out"], good[indices] = (np.ndarray(like.shape, like.dtype, memory) for like in (out, given))
    good[indices][:] = given
    with pytest.raises(ValueError, match="share memory"):
        function_of(kernels, name)(*good.values())


def test_kernels_that_an_instruction_set_lacks_are_refused():
    portable = native.kernels_for("portable")
    for name in ("sum_last_axis", "trunc"):
        with pytest.raises(ValueError, match="no such kernel"):
            getattr(portable, name)(*good_arguments(name).values())


def test_an_empty_index_changes_nothing(kernels):
    target = ones(3, 4)
    kernels.scatter(target, 0, np.zeros((5, 4), "i8")[:0], ones(5, 4)[:0], 1)
    assert (target == 1).all()


@pytest.mark.parametrize(
    ("values", "code"),
    [(ones(5, 4, dtype="u1"), "d"), (ones(5, 8, dtype="u1"), "q"), (ones(5, 4, dtype="u1")[:, ::-1], "f")],
)
def test_a_column_must_hold_its_type(values, code):
    with pytest.raises(ValueError, match="column"):
        native.column(values, code, False, 0, 0)


@pytest.mark.parametrize(
    "changes",
    [
        *({"size": size} for size in (0, -1, np.nan, np.inf)),
        {"anchor": np.nan},
        *({"offset": offset} for offset in (0.5, np.inf)),
        *({"shape": (1, 1, cells)} for cells in (0, -1, 2**31)),
    ],
)
def test_an_impossible_lattice_is_refused(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        lattice(**changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"drop_boxes": [0] * 7}, "box"),
        ({"view": 4, "camera": [0] * 36}, "no such view"),
        ({"view": 1, "camera": [0] * 24}, "camera"),
        ({"view": 2, "camera": [0] * 37}, "camera"),
        ({"motions": [([0] * 11, False)]}, "motion"),
        ({"crop": [0] * 5}, "crop"),
    ],
)
def test_impossible_steps_are_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        steps(**changes)


@pytest.mark.parametrize(
    ("points", "threads", "caps", "words"),
    [
        (ones(20, 2), 1, (0, 0), "three columns"),
        (ones(20, 3), 0, (0, 0), "thread"),
        (ones(20, 3), 1, (5, 0), "both caps"),
        (ones(20, 3), 1, (0, 5), "both caps"),
    ],
)
def test_a_refused_group_leaves_nothing_to_reduce(kernels, points, threads, caps, words):
    workspace = native.Workspace(kernels)
    workspace.group(ones(20, 3), lattice(), 1, 0, 0)
    with pytest.raises(ValueError, match=words):
        workspace.group(points, lattice(), threads, *caps)
    with pytest.raises(ValueError, match="call group"):
        workspace.reduce(ones(20, 3), 0, False, False, 0)


def test_more_points_than_int32_can_number_are_refused(kernels):
    # Only the shape is that large, so reading the points would be a crash.
    points = np.lib.stride_tricks.as_strided(ones(1, 3), (2**31, 3), (12, 4))
    with pytest.raises(ValueError, match="too many points"):
        native.Workspace(kernels).group(points, lattice(), 1, 0, 0)


@pytest.mark.parametrize(
    ("caps", "features", "reduction", "padding", "words"),
    [
        ((0, 0), ones(19, 3), 0, 0, "one row"),
        ((0, 0), ones(20, 3, dtype="f8"), 0, 0, "type"),
        ((0, 0), ones(20, 3), 7, 0, "reduction"),
        ((0, 0), ones(20, 3), -1, 0, "reduction"),
        ((0, 0), ones(20, 3), 0, 5, "padding"),
        ((5, 9), ones(20, 3), 0, 4, "padding"),
    ],
)
def test_reduce_must_match_group(kernels, caps, features, reduction, padding, words):
    workspace = native.Workspace(kernels)
    workspace.group(ones(20, 3), lattice(), 1, *caps)
    with pytest.raises(ValueError, match=words):
        workspace.reduce(features, reduction, False, False, padding)


@pytest.mark.parametrize(
    ("values", "statistic", "words"),
    [
        (ones(19, 2), (1, 0, 0), "one row"),
        (ones(20, 2), (12, 0, 0), "no such statistic"),
        (ones(20, 2), (1, 2, 0), "no such column"),
        (ones(20, 2), (10, 0, 1.5), "share"),
        (ones(20, 2), (10, 0, np.nan), "share"),
    ],
)
def test_statistics_must_match_their_values(kernels, values, statistic, words):
    workspace = native.Workspace(kernels)
    workspace.group(ones(20, 3), lattice(), 1, 0, 0)
    with pytest.raises(ValueError, match=words):
        workspace.summarize(values, [statistic], False, False)


def test_each_reduce_needs_its_own_group(kernels):
    workspace, arguments = native.Workspace(kernels), (ones(20, 3), 0, False, True, 0)
    with pytest.raises(ValueError, match="call group"):
        workspace.reduce(*arguments)
    workspace.group(ones(20, 3), lattice(), 1, 0, 0)
    assert workspace.reduce(*arguments)[1].tolist() == [[20, 20, 20]]
    with pytest.raises(ValueError, match="call group"):
        workspace.reduce(*arguments)


def test_two_threads_cannot_share_a_workspace(kernels):
    workspace, points, messages = native.Workspace(kernels), ones(200_000, 3), []

    def group_until_refused():
        for _ in range(2000):
            try:
                workspace.group(points, lattice(), 1, 0, 0)
            except ValueError as error:
                messages.append(str(error))
            if messages:
                return

    other = threading.Thread(target=group_until_refused)
    other.start()
    group_until_refused()
    other.join()
    assert set(messages) == {"another thread is using this workspace"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"points": ones(20, 2)}, "three columns"),
        ({"votes": np.zeros(19, "u1")}, "one value for each point"),
        ({"threads": 0}, "one thread"),
        ({"views": [(None, (0,) * 12)]}, "an image|incompatible"),
    ],
)
def test_votes_must_match_their_points(change, words):
    views = [(native.RangeImage(ones(20, 3)), tuple(np.eye(3, 4).ravel()))]
    arguments = {"points": ones(20, 3), "views": views, "threads": 1, "votes": np.ones(20, "u1")}
    native.count_seen_through(**arguments)
    assert not arguments["votes"].any()
    with pytest.raises((ValueError, TypeError), match=words):
        native.count_seen_through(**arguments | change)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 3e38, 1e-44, 0])
def test_range_images_take_any_number(odd):
    points = np.random.RandomState(0).normal(size=(3000, 3)).astype("f4")
    points[::3], points[1::7, 2], points[2::7, :2] = odd, -odd, odd
    votes = np.full(len(points), 9, "u1")
    views = [(native.RangeImage(points), (factor,) * 12) for factor in (0, odd)]
    native.count_seen_through(points, views, 2, votes)
    assert votes.max() <= len(views)


def test_boxes_and_interpolation_check_their_lengths():
    found, axes, values = np.zeros(5, "i4"), [np.arange(2.0)] * 3, np.ones((2, 2, 2, 3), "f4")
    for call, arguments in (
        (native.find_boxes, (ones(5, 2), np.ones((1, 8)), found)),
        (native.find_boxes, (ones(6, 3), np.ones((1, 8)), found)),
        (native.find_boxes, (ones(5, 3), np.full((1, 8), np.nan), found)),
        (native.interpolate_vectors, (axes, values[:1], np.ones((5, 3)), np.ones((5, 3)))),
        (native.interpolate_vectors, (axes, values, np.ones((6, 3)), np.ones((5, 3)))),
    ):
        with pytest.raises(ValueError, match="must"):
            call(*arguments)
    odd = np.array([[np.nan] * 3, [np.inf] * 3, [-1e300] * 3, [1.0] * 3, [0.5] * 3])
    native.interpolate_vectors(axes, values, odd, result := np.empty((5, 3)))
    native.find_boxes(odd, np.ones((70, 8)), found)
    assert (result[:, 0].tolist(), found.tolist()) == ([0, 0, 0, 1, 1], [-1, -1, -1, 0, 0])
