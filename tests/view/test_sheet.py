import numpy as np
import pytest
from view.markers import pixels

import voxcli
from voxcli.view import sheet

ALERT = (255, 180, 84)


def save(path, voxels, z=0.5):
    points = np.array([(number % 10 + 0.5, number // 10 + 0.5, z) for number in range(voxels)]).reshape(-1, 3)
    path.parent.mkdir(parents=True, exist_ok=True)
    voxcli.save(voxcli.voxelize(points, voxcli.Grid(1, (0, 0, 0, 10, 10, 4))), path)


def tile(image, number):
    """One of the first four, with its outline."""
    return image[114:358, 22 + 252 * number : 266 + 252 * number]


def test_odd_and_damaged_results_stand_out(cli, tmp_path):
    for name, voxels in {"a/0": 60, "a/1": 5, "b/c/0": 70}.items():
        save(tmp_path / "out" / f"{name}.npz", voxels)
    (tmp_path / "out/d.npz").write_bytes(b"PK cut short")
    save(tmp_path / "out/.hidden/0.npz", 1)
    np.savez(tmp_path / "out/cloud.npz", points=np.zeros((1, 3)))
    (tmp_path / "out/manifest.jsonl").write_text("{}\n")
    ran = cli("view", "out", "-o", "sheet.png", "--color", "height")
    assert ran.status == 0
    assert "d.npz: is damaged" in ran.err
    image = pixels("sheet.png")
    assert len(image) < 500  # one row
    assert [tuple(tile(image, number)[0, 100]) == ALERT for number in range(4)] == [False, True, False, True]
    filled = [(tile(image, number)[4:-4, 4:-4, 1] > 60).mean() for number in range(3)]
    assert filled[2] - filled[0] == pytest.approx(0.1 * 0.94**2 * (240 / 236) ** 2, abs=0.015)


def test_tiles_share_one_colour_scale(draw, tmp_path):
    save(tmp_path / "out/high.npz", 100, z=3.5)
    save(tmp_path / "out/low.npz", 100, z=0.5)
    image = pixels(draw("out", "--color", "height"))
    assert [tile(image, number)[110, 110].tolist() for number in (0, 1)] == [[253, 231, 37], [70, 50, 126]]


def test_a_sample_of_many_results_includes_the_odd_one(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_TILES", 4)
    for number in range(30):
        save(tmp_path / f"out/{number:02}.npz", 0 if number == 7 else 50)
    assert "of 30 results, 4 are shown" in cli("view", "out", "-o", "sheet.png").err
    image = pixels("sheet.png")
    assert [tuple(tile(image, number)[0, 100]) == ALERT for number in range(4)] == [False, True, False, False]


def test_a_folder_needs_results_and_a_page_or_a_png(cli, tmp_path):
    (tmp_path / "out").mkdir()
    nothing = cli("view", "out", "-o", "sheet.png")
    save(tmp_path / "out/0.npz", 1)
    mesh = cli("view", "out", "-o", "sheet.ply")
    assert (nothing.status, mesh.status) == (1, 2)
    assert "holds no voxcli result" in nothing.err
    assert "-o sheet.png" in mesh.err
