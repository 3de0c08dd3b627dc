"""What is particular to `voxcli.nn` on the CPU: threads, and its own conversion of half floats."""

import numpy as np
import pytest

import voxcli

torch = pytest.importorskip("torch")
pytest.importorskip("_voxcli_kernels")
nn = voxcli.nn


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("lengths", [(150_000, 0, 120_000, 130_000), (1_100_000, 5)])
def test_any_number_of_threads_gives_the_bits_of_numpy(threads, lengths):
    random, count = np.random.RandomState(0), sum(lengths)
    points, batch = random.uniform(-1, 40, (count, 3)).astype("f4"), np.repeat(range(len(lengths)), lengths)
    values, kept = random.randn(count, 12).astype("f4"), np.flatnonzero((points >= 0).all(1))
    z, y, x = points[kept, ::-1].astype(int).T
    _, rows = np.unique(((batch[kept] * 40 + z) * 40 + y) * 40 + x, return_inverse=True)
    sums, maxima = np.zeros((rows.max() + 1, 12), "f4"), np.full((rows.max() + 1, 12), -np.inf, "f4")
    for channel in range(12):
        np.add.at(sums[:, channel], rows, values[kept, channel])
        np.maximum.at(maxima[:, channel], rows, values[kept, channel])
    gradient = np.zeros_like(values)
    gradient[kept] = 2 + (values[kept] == maxima[rows])

    for number in (1, 3):
        threads(number)
        groups = nn.group(
            torch.from_numpy(points), voxcli.Grid(1, (0, 0, 0, 40, 40, 40)), torch.from_numpy(batch)
        )
        features = torch.from_numpy(values).requires_grad_()
        summed, highest = nn.scatter(features, groups), nn.scatter(features, groups, "max")
        (2 * summed + highest).sum().backward()
        assert np.array_equal(summed.detach(), sums) and np.array_equal(highest.detach(), maxima)
        assert np.array_equal(features.grad, gradient)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("channels", [1, 4, 64])
@pytest.mark.parametrize("reduce", ["sum", "min"])
def test_every_half_float_comes_through(dtype, channels, reduce):
    values = torch.arange(-(2**15), 2**15).short().view(getattr(torch, dtype)).view(-1, channels)
    groups = nn.group_cells(torch.arange(len(values))[:, None].expand(-1, 3))
    torch.testing.assert_close(nn.scatter(values, groups, reduce), values, rtol=0, atol=0, equal_nan=True)


def test_features_in_any_layout():
    groups, table = (
        nn.group_cells(torch.tensor([[0, 0, 1], [0, 0, 0], [0, 0, 1]])),
        torch.arange(36.0).view(6, 6),
    )
    for features in (
        table[::2, 1:4],
        table.T[:3],
        table[:3, ::2],
        table[0].expand(3, 6),
        table[:3, :1].expand(3, 2),
    ):
        assert torch.equal(
            nn.scatter(features, groups), torch.stack([features[1], features[0] + features[2]])
        )
        assert torch.equal(nn.gather(features[:2], groups), features[[1, 0, 1]])


def test_a_result_is_not_written_to_by_later_calls():
    """They are large enough for their memory to be recycled."""
    groups = nn.group_cells(torch.arange(30_000).view(-1, 3))
    results = [nn.scatter(torch.full((10_000, 4), float(number)), groups) for number in range(4)][::2]
    nn.gather(nn.scatter(torch.full((10_000, 4), 9.0), groups), groups)
    assert [result.unique().tolist() for result in results] == [[0], [2]]
    assert not any(result.data_ptr() % 64 for result in results)


def test_the_mean_of_a_million_like_values_is_right_but_mmcv_s_keeps_its_bits():
    values, cells = torch.full((10**6, 1), 0.1, requires_grad=True), torch.zeros(10**6, 3, dtype=torch.int32)
    mean = nn.scatter(values, nn.group_cells(cells), "mean")
    plain, _ = voxcli.compat.DynamicScatter([1] * 3, [0, 0, 0, 1, 1, 1], True)(values, cells)
    (mean + plain).backward()
    assert mean.item() == np.float32(0.1) and (values.grad == 2 * np.float32(1e-6)).all()
    assert plain.item() == np.full(10**6, 0.1, "f4").cumsum()[-1] / np.float32(10**6) > 0.1009
