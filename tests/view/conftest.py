import os
import shutil
import subprocess

import pytest
from view.markers import write_markers

from voxcli.view.canvas import Canvas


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
            "-noreset",  # or each screenshot would restart the server, perhaps as the viewer connects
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


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = (
        shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no chromium on PATH")
    )
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def view(browser, draw):
    """Opens the page of a `voxcli view` command line. Any error or request then fails the test."""
    pages, faults, requests = [], [], []

    def open_page(*arguments, size=(1000, 640), **device):
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **device)
        pages.append(page)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        address = draw(*arguments, to="view.html").as_uri()
        page.goto(address)
        page.wait_for_selector("body[aria-busy=false]")
        assert not faults
        requests.remove(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
    assert not requests


@pytest.fixture
def written(monkeypatch):
    """Every text that goes on a picture, with its place."""
    texts, text = [], Canvas.text

    def record(self, x, y, words, *arguments, **options):
        texts.append((words, x, y))
        text(self, x, y, words, *arguments, **options)

    monkeypatch.setattr(Canvas, "text", record)
    return texts
