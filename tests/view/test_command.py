import subprocess
import sys
import tempfile
import webbrowser
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES, VOXCLI
from view.markers import BIRDS_EYE, TOP, assert_seen_from, pixels, write_ply


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """The addresses given to the browser."""
    addresses = []
    monkeypatch.setattr(webbrowser, "open", lambda address: not addresses.append(address))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")
    return addresses


def test_a_desktop_opens_the_browser(cli, markers, opened, monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", ":0")
    assert cli("view", markers).out.startswith("opened ")
    (page,) = tmp_path.glob("voxcli-*/view.html")
    assert opened == [page.as_uri()]


@pytest.mark.parametrize(
    ("variables", "flags"), [((), ()), (("DISPLAY", "SSH_CONNECTION"), ()), (("DISPLAY",), ("--terminal",))]
)
def test_any_other_machine_draws_in_the_terminal(cli, markers, opened, monkeypatch, variables, flags):
    for name in variables:
        monkeypatch.setenv(name, "set")
    assert cli("view", markers, *flags).out.startswith("markers.ply: 10 points, 10 kept, 4 voxels")
    assert not opened


def test_a_desktop_with_no_browser_draws_in_the_terminal(cli, markers, opened, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", lambda address: False)
    ran = cli("view", markers)
    assert "no browser could be started" in ran.err
    assert ran.out.startswith("markers.ply: ")


def test_the_terminal_is_readable_without_colour(cli, markers):
    lines = cli("view", markers, "--voxel-size", 1, "--labels", "kind", "--terminal").out.splitlines()
    assert lines[-1].split() == ["label:", "a", "10", "b", "20", "c", "30", "d", "40"]
    picture = np.array([list(line.ljust(120)) for line in lines[1:-2]])
    red, green, blue, yellow = (np.argwhere(picture == letter).mean(axis=0) for letter in "abcd")
    per_unit = (green[1] - red[1]) / 8
    # Rows run down, and a character is twice as tall as wide.
    np.testing.assert_allclose([blue - red, yellow - red], per_unit * np.array([(-2.5, 1), (-1, 4)]), atol=1)


def test_the_terminal_marks_dropped_points(cli, markers):
    out = cli(
        "view", markers, "--voxel-size", 1, "--range", "0,0,0,6,6,6", "--max-points", 3, "--terminal"
    ).out
    *picture, outside, capped = out.splitlines()[1:]
    assert (outside, capped) == ("o 2 out of range", "P 1 over --max-points")
    assert ["".join(picture[:-1]).count(letter) for letter in "oP"] == [1, 1]


def test_the_terminal_uses_colour_where_it_can(cli, markers, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    out = cli("view", markers, "--voxel-size", 1, "--terminal").out
    assert "\N{UPPER HALF BLOCK}" in out
    assert out.index("38;2;0;0;255") < out.index("38;2;255;255;0") < out.index("38;2;255;0;0")


def test_names_stay_text_in_the_terminal(cli, markers):
    name = "[bold]\x1b[2J.ply"
    markers.rename(name)
    assert cli("view", name, "--terminal").out.startswith("[bold]\\x1b[2J.ply: ")


def test_a_cloud_with_no_grid_gets_a_size_that_suits_it(cli, tmp_path):
    sheet = np.indices((200, 200, 1)).reshape(3, -1).T + 0.5
    for spacing, size in ((0.001, "0.002"), (30, "50")):
        cloud = write_ply(tmp_path / "sheet.ply", sheet * spacing)
        assert f"voxels of {size} x {size} x {size}" in cli("view", cloud, "--terminal").out


def test_quiet_prints_nothing_of_a_file_that_it_wrote(cli, markers):
    assert cli("view", markers, "-q", "-o", "a.png").out == ""
    assert Path("a.png").exists()


def test_a_cloud_may_come_from_a_pipe():
    command = [*VOXCLI, "view", "-", "--format", "ply", "--terminal"]
    ran = subprocess.run(command, input=(SAMPLES / "room.ply").read_bytes(), capture_output=True, check=True)
    assert ran.stdout.startswith(b"standard input: 76,000 points")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("markers.ply -o view.jpg", 2, ".html, .png, .ply"),
        ("markers.ply -o view.png --window", 2, "give only one"),
        ("markers.ply -o view.png --color speed", 2, "height, count, rgb, x, y, z, red"),
        ("markers.ply -o markers.ply --overwrite", 1, "is also an input"),
        ("markers.ply -o old.png", 1, "--overwrite"),
        ("markers.ply -o nowhere/view.png", 1, "does not exist"),
        ("missing.npz -o view.png", 1, "missing.npz"),
        ("cut.npz -o view.png", 1, "cut.npz"),
        ("result.npz --voxel-size 2 -o view.png", 2, "leave out --voxel-size"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(cli, markers, tmp_path, arguments, status, message):
    cli("voxelize", markers, "--voxel-size", 1, "-o", "result.npz")
    Path("cut.npz").write_bytes(Path("result.npz").read_bytes()[:500])
    Path("old.png").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = cli("view", *arguments.split())
    assert (ran.status, ran.err.count("\n")) == (status, 1)
    assert message in ran.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_preview_is_the_view_and_changes_no_result(cli, draw, markers):
    options = (markers, "--voxel-size", 1, "--max-points", 2)
    cli("voxelize", *options, "-o", "plain.npz")
    report = cli("voxelize", *options, "-o", "result.npz", "--preview", "preview.png", "--json").json
    assert Path("result.npz").read_bytes() == Path("plain.npz").read_bytes()
    assert Path("preview.png").read_bytes() == draw(*options).read_bytes()
    assert_seen_from(pixels("preview.png", BIRDS_EYE), *TOP)
    *stages, total = report["seconds"].values()
    assert list(report["seconds"])[-2:] == ["preview", "total"]
    assert sum(stages) == pytest.approx(total)


@pytest.mark.parametrize("existing", ["result.npz", "preview.png"])
def test_both_outputs_are_checked_before_any_work(cli, tmp_path, existing):
    Path(existing).write_text("old")
    ran = cli("voxelize", "missing.ply", "--voxel-size", 1, "-o", "result.npz", "--preview", "preview.png")
    assert f"{existing}: exists already" in ran.err
    assert [path.name for path in tmp_path.iterdir()] == [existing]


def test_voxelize_imports_nothing_of_the_viewer(markers):
    script = "import sys; from voxcli.cli.app import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "voxelize", markers, "--voxel-size", "1"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "voxcli.operations" in modules
    assert not {"voxcli.view", "voxcli.cli.view", "PIL"} & set(modules)
