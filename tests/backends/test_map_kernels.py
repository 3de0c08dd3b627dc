"""The kernels of the running strategy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import assert_same_bits

from voxcli.backends.base import RowRuns

pytest.importorskip("_voxcli_kernels")


@given(
    st.integers(0, 99),
    st.sampled_from([3, 40, 2**31]),
    st.sampled_from([0, 1, 513, 9000]),
    st.sampled_from([1, 4, 700]),
    st.sampled_from([None, lambda: 300]),
)
def test_the_index_numbers_cells_as_a_dict_does(seed, side, count, longest_run, slice_size):
    from voxcli.backends.maps import CellIndex

    index, expected, rng = CellIndex(), {}, np.random.default_rng(seed)
    for cells in rng.integers((0, 0, -1), side, (3, count, 3)).astype("i4"):
        cells = cells[np.arange(count).repeat(rng.integers(1, longest_run + 1, count))[:count]]
        rows = [-1 if x < 0 else expected.setdefault((z, y, x), len(expected)) for z, y, x in cells.tolist()]
        assert index.rows_of(cells, slice_size).by_point().tolist() == rows
    cells, rows = index.sorted()
    assert_same_bits(cells, np.int32(sorted(expected)).reshape(-1, 3))
    assert rows.tolist() == index.sorted_rows().tolist() == [expected[cell] for cell in sorted(expected)]


STEPS = {
    "sum": lambda so_far, value: so_far + value,
    "min": lambda so_far, value: value if value < so_far or value != value else so_far,
    "max": lambda so_far, value: value if value > so_far or value != value else so_far,
    "first": lambda so_far, value: so_far,
    "last": lambda so_far, value: value,
}


def plain_fold(how, table, rows, voxels):
    found = [[None] * table.shape[1] for _ in range(voxels)]
    for row, values in zip(rows, table, strict=True):
        for channel, value in enumerate(values if row >= 0 else ()):
            so_far = (
                table.dtype.type(0) if found[row][channel] is None and how == "sum" else found[row][channel]
            )
            found[row][channel] = value if so_far is None else STEPS[how](so_far, value)
    return np.array(found, table.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(st.integers(0, 999), st.sampled_from(list(STEPS)), st.integers(1, 5), st.sampled_from([0, 0.02, 0.5]))
@example(1, "sum", 4, 0.02)  # the cases that have kernels of their own
@example(2, "sum", 4, 0.02)
@example(3, "sum", 4, 0.5)
@example(4, "min", 3, 0.02)
@example(5, "min", 3, 0.5)
def test_runs_are_folded_as_a_plain_loop_folds_their_points(dtype, seed, how, channels, odd_share):
    from voxcli.backends.maps import RunningFold

    rng, voxels, count = np.random.default_rng(seed), 70, 160
    first_rows = np.int32([*range(voxels), *rng.integers(-20, voxels, count - voxels).clip(-1)])
    runs = RowRuns(first_rows, rng.integers(1, 11, count, "u1") if seed % 3 else None)
    rows = runs.rows if runs.lengths is None else runs.rows.repeat(runs.lengths)
    table = rng.normal(size=(len(rows), channels)).astype(dtype)
    is_odd = rng.random(table.shape) < odd_share
    table[is_odd] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0], is_odd.sum())
    base = RunningFold(dtype, min(channels, 3), "min") if how == "sum" and seed % 2 else None
    running, above = RunningFold(dtype, channels, how, base), table.copy()
    with np.errstate(all="ignore"):
        if base:
            base.add(table[:, :3], runs, voxels)
            above[:, :3] -= np.nan_to_num(plain_fold("min", table[:, :3], rows, voxels), False, 0, 0, 0)[rows]
        expected = plain_fold(how, above, rows, voxels)
    running.add(table, runs, voxels)
    points = np.bincount(rows[rows >= 0]).tolist()
    for known, by_column in ((None, False), (None, True), (np.int32(points), True)):
        values, counts = running.take(np.arange(voxels, dtype="i4"), 1, known, by_column)
        assert_same_bits(*(np.where(np.isnan(one), np.nan, one) for one in (values, expected)))
        assert (counts.tolist(), running.most_points) == (points, max(points))


def test_the_bindings_check_their_arguments():
    from voxcli.backends.maps import CellIndex, RunningFold

    values, rows = np.ones((3, 1), "f4"), RowRuns(np.int32([0, 1, 2]))
    running = RunningFold("float32", 1, "sum")
    with pytest.raises(IndexError):
        running.add(values, rows, 2)
    with pytest.raises(IndexError):
        running.take(np.int32([-1]))
    with pytest.raises(IndexError):
        RunningFold("float32", 1, "sum", RunningFold("float32", 1, "min")).add(values, rows, 3)
    for wrong in (
        lambda: running.add(values[:2], rows, 3),
        lambda: running.add(values, rows._replace(lengths=np.uint8([1, 2, 1])), 3),
        lambda: running.add(values, rows._replace(lengths=np.uint8([1, 0, 2])), 3),
        lambda: running.add(values, rows._replace(lengths=np.uint8([1, 2])), 3),
        lambda: running.add(values[:, :0], rows, 3),
        lambda: RunningFold("float64", 1, "sum", running).add(values.astype("f8"), rows, 3),
        lambda: RunningFold("float32", 1, "first", running),
        lambda: CellIndex().rows_of(np.zeros((3, 2), "i4")),
    ):
        with pytest.raises(ValueError, match="must"):
            wrong()
