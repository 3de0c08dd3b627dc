"""The kernels of the running strategy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_bits

pytest.importorskip("_voxcli_kernels")


@given(st.integers(0, 99), st.sampled_from([3, 40, 2**31]), st.sampled_from([0, 1, 513, 9000]))
def test_the_index_numbers_cells_as_a_dict_does(seed, side, count):
    from voxcli.backends.maps import CellIndex

    index, expected, rng = CellIndex(), {}, np.random.default_rng(seed)
    for cells in rng.integers((0, 0, -1), side, (3, count, 3)).astype("i4"):
        rows = [-1 if x < 0 else expected.setdefault((z, y, x), len(expected)) for z, y, x in cells.tolist()]
        assert index.rows_of(cells).tolist() == rows
    cells, rows = index.sorted()
    assert_same_bits(cells, np.int32(sorted(expected)).reshape(-1, 3))
    assert rows.tolist() == index.sorted_rows().tolist() == [expected[cell] for cell in sorted(expected)]


def test_the_bindings_check_their_arguments():
    from voxcli.backends.maps import CellIndex, RunningFold

    values, rows = np.ones((3, 1), "f4"), np.int32([0, 1, 2])
    running = RunningFold("float32", 1, "sum")
    with pytest.raises(IndexError):
        running.add(values, rows, 2)
    with pytest.raises(IndexError):
        running.take(np.int32([-1]))
    with pytest.raises(IndexError):
        RunningFold("float32", 1, "sum", RunningFold("float32", 1, "min")).add(values, rows, 3)
    for wrong in (
        lambda: running.add(values[:2], rows, 3),
        lambda: running.add(values[:, :0], rows, 3),
        lambda: RunningFold("float64", 1, "sum", running).add(values.astype("f8"), rows, 3),
        lambda: CellIndex().rows_of(np.zeros((3, 2), "i4")),
    ):
        with pytest.raises(ValueError, match="must"):
            wrong()
