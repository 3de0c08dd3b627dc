import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import ImageGrab
from support import VOXCLI
from view.markers import COLOURS, UTM, middle_of, write_markers

needs_open3d = pytest.mark.skipif(not importlib.util.find_spec("open3d"), reason="open3d is not installed")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="these tests set up an X display"),
]


def markers_on_screen(viewer):
    """Waits for all four, and returns where they are. Open3D's lights add some white to each."""
    for _ in range(600):
        assert viewer.poll() is None, viewer.stderr.read()
        screen = np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"])).astype(np.int16)
        strong = screen - screen.min(axis=2, keepdims=True) > 70
        masks = {name: (strong == np.array(colour, bool)).all(axis=2) for name, colour in COLOURS.items()}
        if all(mask.sum() > 200 for mask in masks.values()):
            return {name: middle_of(mask) for name, mask in masks.items()}
        time.sleep(0.1)
    pytest.fail("the voxels never appeared")


@needs_open3d
@pytest.mark.skipif(not shutil.which("xdotool"), reason="xdotool is not installed")
@pytest.mark.parametrize(("ending", "status"), [("Escape", 0), ("Ctrl-C", 130)])
def test_the_window_shows_georeferenced_voxels_until_it_is_closed(xvfb, tmp_path, ending, status):
    xvfb()
    cloud = write_markers(tmp_path / "utm.ply", UTM, 0.02)
    command = [*VOXCLI, "view", cloud, "--voxel-size", "0.02", "--window"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            seen = markers_on_screen(viewer)
            assert seen["blue"][0] < seen["red"][0] < seen["yellow"][0] < seen["green"][0]
            assert seen["yellow"][1] < seen["red"][1]
            if ending == "Escape":
                subprocess.run(["xdotool", "mousemove", "600", "400", "key", "Escape"], check=True)
            else:
                viewer.send_signal(signal.SIGTERM)  # handled as Ctrl-C is, and never inherited as ignored
            assert viewer.wait(60) == status
        finally:
            viewer.kill()


@needs_open3d
def test_a_display_with_no_opengl_gets_one_line(xvfb, markers):
    xvfb("-extension", "GLX")
    ran = subprocess.run([*VOXCLI, "view", markers, "--window"], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1)
    assert "could not open an OpenGL window" in ran.stderr


def test_no_display_gets_one_line(cli, markers):
    ran = cli("view", markers, "--window")
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert "needs a display" in ran.err


@pytest.mark.parametrize(
    ("failure", "fix"),
    [
        ("ModuleNotFoundError('No module named open3d')", 'pip install "voxcli[open3d]"'),
        ("OSError('libGL.so.1: cannot open shared object file')", "apt install libgl1"),
    ],
)
def test_a_missing_extra_or_library_gets_its_fix(cli, markers, tmp_path, monkeypatch, failure, fix):
    (tmp_path / "open3d.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    monkeypatch.setenv("DISPLAY", "unused")
    ran = cli("view", markers, "--window")
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert fix in ran.err
