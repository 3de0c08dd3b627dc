"""Dense grids that are shown together, beside each other or as frames."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES
from view.pages import described

import voxcli

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder


@pytest.fixture
def counts(capsys):
    """The number of voxels in each heading."""

    def drawn(what, **options):
        voxcli.draw(what, terminal=True, **options)
        found = re.findall(r"([\d,]+) voxels of ([\d.]+)", capsys.readouterr().out)
        return [int(count.replace(",", "")) for count, _ in found], [float(size) for _, size in found]

    return drawn


def occ3d():
    classes = np.full((200, 200, 16), 17, np.uint8)
    classes[:10, :10, 0], classes[50, 50, :5] = 11, 4
    return classes


def probabilities(zeros):
    values = np.linspace(0.01, 1, 1000)
    values[: int(zeros * 1000)] = 0
    values[-100:] = 0.3
    return values.reshape(10, 10, 10)


def test_a_threshold_is_for_the_grid_of_values(counts):
    logits = np.where(occ3d() == 4, 2.5, -1.5)
    assert counts([logits, occ3d()], threshold=0)[0] == [5, 105]


def test_an_empty_class_is_for_the_grid_that_has_it(counts):
    classes = np.pad([[[3, 4]]], ((0, 19), (0, 19), (0, 18)), constant_values=9)
    assert counts([classes, classes == 3], empty=9)[0] == [2, 1]


@pytest.mark.parametrize("seen", [5, 150])
def test_masked_cells_are_not_drawn(counts, seen):
    unseen = np.ones((200, 200, 16), bool)
    unseen[:seen] = False
    assert counts(np.ma.masked_array(occ3d(), unseen)) == ([50 if seen == 5 else 105], [0.4])


def test_probabilities_get_one_rule(counts):
    grids = [probabilities(0.45), probabilities(0.55)]
    assert counts(grids)[0] == [int((grid > 0.5).sum()) for grid in grids]


def test_frames_get_one_rule_and_an_unclear_one_spoils_only_itself(cli):
    Path("out").mkdir()
    grids = [probabilities(0.45), probabilities(0.55), probabilities(0.4) * 9 - 4]
    for number, grid in enumerate(grids):
        np.save(f"out/{number}", grid)
    ran = cli("view", "out", "-o", "a.html")
    expected = [int((grid > 0.5).sum()) for grid in grids[:2]]
    assert [frame["voxels"] for frame in described(Path("a.html"))["frames"]] == [*expected, None]
    assert "--threshold" in ran.err and cli("view", "out", "-o", "a.png").status == 0
    for output in ("b.html", "b.png"):
        ran = cli("view", "out", "--frames", "2:", "-o", output)
        assert ran.status and "--threshold" in ran.err


def test_a_grid_that_has_only_the_first_class_keeps_it():
    one, both = (np.pad([[classes]], ((0, 19), (0, 19), (0, 18))) for classes in ([1, 1], [1, 2]))
    voxcli.draw([one, both], "a.html")
    page = described(Path("a.html"))
    assert page["colourings"][page["colouring"]]["names"] == ["1", "2"]


def test_a_size_alone_does_not_place_a_grid_beside_another():
    result = voxcli.voxelize(SAMPLES / "street.bin", voxcli.Grid(0.5, (-20, -20, -2, 20, 20, 2)))
    with pytest.raises(voxcli.UsageError, match="its place is not known"):
        voxcli.draw([result.to_mask()[::2, ::2, ::2], result], "a.png", voxel_size=1)


def test_a_cloud_has_the_size_of_its_downsampling_or_of_a_benchmarks_grid(counts):
    thinned = voxcli.downsample(SAMPLES / "street.bin", 0.3, keep="center")
    assert counts(thinned) == ([len(thinned.cloud)], [0.3])
    assert counts([SAMPLES / "street.bin", occ3d()])[1] == [0.4, 0.4]


def test_a_submission_is_compared_with_semantickittis_raw_labels(cli):
    raw, predicted = np.zeros((2, 256, 256, 32), "<u2")
    raw[0, :3, 0], predicted[0, :3, 0] = (252, 40, 70), (1, 9, 14)
    Path("predictions").mkdir()
    raw.tofile("predictions/000000.label")
    np.save("model.npy", predicted)
    pair = ("view", "model.npy", "predictions/000000.label", "-o", "a.html")
    assert "--classes semantickitti-mapped" in cli(*pair).err
    assert "has training classes" in cli(*pair, "--classes", "semantickitti").err
    assert cli(*pair, "--classes", "semantickitti-mapped").status == 0
    page = described(Path("a.html"))
    names = page["colourings"][page["colouring"]]["names"]
    assert [name.split()[-1] for name in names] == ["car", "road", "fence", "vegetation"]
    raw.tofile("predictions/000005.label")
    assert "2 frames" in cli("view", "predictions", "-o", "b.html").out


def test_two_occupancy_grids_are_sliced_at_one_height(monkeypatch):
    grid, shown = voxcli.Grid(1, (0, 0, 0, 8, 2, 4)), []
    low, high = (voxcli.occupancy([[7.5, 0.5, z]], grid, sensor=(0.5, 0.5, z)) for z in (0.5, 2.5))
    monkeypatch.setattr("voxcli.view.terminal.show", shown.append)
    voxcli.draw([high, low], terminal=True)
    assert [scene.space.heights for scene in shown] == [(2, 3), (2, 3)]


def test_an_archive_with_points_is_not_drawn_as_its_side_array(cli):
    np.savez("a.npz", lidar=np.ones((50, 4)), poses=np.tile(np.eye(4), (6, 1, 1)))
    assert "name the one with x, y, z" in cli("view", "a.npz", "-o", "a.png").err


def test_an_open_archive_and_boxes_in_an_array(counts):
    np.savez("a.npz", semantics=occ3d())
    with np.load("a.npz") as archive:
        assert counts(archive)[0] == [105]
    box = [[-19.8, -19.8, 0, 0.3, 0.3, 9, 0]]
    np.save("box.npy", box)
    voxcli.draw(occ3d(), "file.html", boxes="box.npy")
    voxcli.draw(occ3d(), "array.html", boxes=np.array(box))
    assert Path("array.html").read_bytes() == Path("file.html").read_bytes()


def test_a_path_that_looks_like_a_flag_stays_in_an_error():
    with pytest.raises(voxcli.DataError, match=re.escape("run (--hard)/a -o b.ply: ")):
        voxcli.draw("run (--hard)/a -o b.ply", "a.png")
