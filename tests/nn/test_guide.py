"""The guide's example learns as the same model in plain torch does."""

from types import SimpleNamespace

import pytest
from support import ROOT
from test_docs import blocks

import voxcli

torch = pytest.importorskip("torch")


def group(clouds, grid):
    clouds = [clouds] if torch.is_tensor(clouds) else clouds
    size, (low, high) = torch.tensor(grid.voxel_size), torch.tensor(grid.range).view(2, 3)
    shape = ((high - low) / size).round().long()
    batch = torch.cat([torch.full((len(cloud), 1), number) for number, cloud in enumerate(clouds)])
    cells = ((torch.cat(clouds)[:, :3] - low) / size).floor().long()
    kept = ((cells >= 0) & (cells < shape)).all(1)
    coords, rows = torch.cat([batch, cells.flip(1)], 1)[kept].unique(dim=0, return_inverse=True)
    index = torch.full((len(cells),), -1).masked_scatter(kept, rows)
    return SimpleNamespace(coords=coords, index=index, shape=(len(clouds), *shape.flip(0)))


def scatter(features, groups, reduce):
    features, rows = features[groups.index >= 0], groups.index[groups.index >= 0, None]
    start = features.new_zeros(len(groups.coords), features.shape[1])
    how = {"max": "amax", "mean": "mean"}[reduce]
    return start.scatter_reduce(0, rows.expand_as(features), features, how, include_self=False)


def gather(values, groups):
    return torch.where(groups.index[:, None] >= 0, values[groups.index], 0)


def dense(values, groups):
    image = values.new_zeros(*groups.shape, values.shape[1]).index_put(tuple(groups.coords.T), values)
    return image.permute(0, 4, 1, 2, 3)


def losses():
    names = {}
    exec(blocks(ROOT / "docs" / "networks.md", "python")[0], names)
    return torch.tensor(names["losses"])


@pytest.mark.slow
def test_the_losses_are_those_of_plain_torch(monkeypatch):
    monkeypatch.chdir(ROOT)
    ours = losses()
    assert torch.equal(losses(), ours) and ours[-1] < ours[0] / 3
    for function in (group, scatter, gather, dense):
        monkeypatch.setattr(voxcli.nn, function.__name__, function)
    torch.testing.assert_close(ours, losses(), rtol=1e-3, atol=0)
