"""The Python stand-in, on which scripts/test runs, does what the real kernels do."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")


@pytest.fixture
def both(library):
    from backends import npu_stand_in

    return library, npu_stand_in


def rows(count, channels):
    return torch.from_numpy(np.random.RandomState(0).randint(-99, 99, (count, channels)).astype("f4"))


def test_cells(both):
    points = rows(5000, 3) / 10
    points[:5, 1] = torch.tensor([np.nan, np.inf, -np.inf, 3e38, -0.0])
    real, simulated = (one.voxelization(points, [0.1, 0.4, 3], [-5, 0, -9, 5, 1, 9], -1, -1) for one in both)
    assert torch.equal(real, simulated) and real.stride() == simulated.stride() and (real >= 0).any()


def test_the_fewest_points(both):
    for one in both:
        one.voxelization(rows(24, 3), [1, 1, 1], [0, 0, 0, 1, 1, 1], -1, -1)
        with pytest.raises(RuntimeError, match="division by zero"):
            one.voxelization(rows(23, 3), [1, 1, 1], [0, 0, 0, 1, 1, 1], -1, -1)


@pytest.mark.parametrize("reduction", ["sum", "max"])
def test_reductions_and_dropped_rows(both, reduction):
    choices = [(-1, 0, 7, 2047, 2048), (-1, 0, 2047, 2048), (-1, 0, 255, 256)]
    random = np.random.RandomState(0)
    columns = torch.from_numpy(np.int32([random.choice(values, 9000) for values in choices]).T.copy())
    features = rows(9000, 5)
    features[:, 4] = -np.inf
    real, simulated = (one.dynamic_scatter(features, columns, reduction) for one in both)
    assert len(real[0]) == 3 * 2 * 2 and all(map(torch.equal, real, simulated))


@pytest.mark.parametrize("channels", [1, 40, 128, 255, 256, 257, 2047, 2048])
def test_the_most_rows_of_a_voxel(both, channels):
    most = both[1].rows_that_max_holds(channels)
    features, columns = rows(most + 1, channels), torch.zeros(most + 1, 3, dtype=torch.int32)
    for one in both:
        assert torch.equal(one.dynamic_scatter(features, columns, "sum")[0][0], features.sum(0))
        if most:
            assert torch.equal(
                one.dynamic_scatter(features[1:], columns[1:], "max")[0][0], features[1:].amax(0)
            )
        with pytest.raises(RuntimeError, match="overrun an on-chip buffer"):
            one.dynamic_scatter(features, columns, "max")
