import os
import shutil
import subprocess

import pytest
from view.markers import write_markers


@pytest.fixture(autouse=True)
def no_desktop(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def markers(tmp_path):
    return write_markers(tmp_path / "markers.ply")


@pytest.fixture
def draw(cli, tmp_path):
    """Runs `voxcli view` and returns the file that it wrote."""

    def run(*arguments, to="view.png"):
        ran = cli("view", *arguments, "-o", to, "--overwrite")
        assert ran.status == 0, ran.err
        return tmp_path / to

    return run


@pytest.fixture
def xvfb(monkeypatch):
    """Starts a virtual display with the given options, and sets DISPLAY."""
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    servers = []

    def start(*options):
        read, write = os.pipe()
        command = [
            "Xvfb",
            "-displayfd",
            str(write),
            "-screen",
            "0",
            "1400x900x24",
            "-nolisten",
            "tcp",
            *options,
        ]
        servers.append(subprocess.Popen(command, pass_fds=[write], stderr=subprocess.DEVNULL))
        os.close(write)
        with open(read) as number:
            monkeypatch.setenv("DISPLAY", f":{int(number.readline())}")

    yield start
    for server in servers:
        server.terminate()
        server.wait()
