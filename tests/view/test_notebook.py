"""`voxcli.draw` in a notebook that is run, saved, converted and opened with no network."""

import io

import numpy as np
import pytest
from view.markers import COLOURS, FROM_THE_CORNER, TOP, assert_seen_from, pixels, shades_of

MIDDLE_OF_THE_RAMP = (31, 161, 135)
PAIRS = 9  # which need more WebGL contexts than a browser allows
CELLS = (
    "import numpy as np, voxcli\nvoxcli.draw('<b>$x.ply', voxel_size=1)",
    f"for _ in range({PAIRS}):\n    voxcli.draw([np.ones((1, 1, 1), bool)] * 2)",
    "voxcli.draw('<b>$x.ply', 'quiet.png')",
    "voxcli.draw(np.random.default_rng(0).uniform(0, 99, (600_000, 9)), voxel_size=1)",
)


def canvas_of(frame):
    canvas = frame.locator("#stage")
    frame.frame_element().scroll_into_view_if_needed()
    frame.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return pixels(io.BytesIO(frame.page.screenshot(clip=canvas.bounding_box())))


def test_each_drawing_shows_and_keeps_working(browser, markers, tmp_path, monkeypatch):
    nbclient, nbconvert, nbformat = map(pytest.importorskip, ("nbclient", "nbconvert", "nbformat"))
    pytest.importorskip("ipykernel")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    markers.rename(tmp_path / "<b>$x.ply")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    shown = [[one.data["text/html"] for one in cell.outputs if "data" in one] for cell in notebook.cells]
    assert list(map(len, shown)) == [1, PAIRS, 0, 1]
    assert len(shown[0][0]) < 250_000 and len(shown[3][0]) < 5_000_000
    assert "<b>" not in shown[0][0]

    del notebook.cells[3]  # too slow to draw with no GPU
    nbformat.write(notebook, tmp_path / "saved.ipynb")
    html, _ = nbconvert.HTMLExporter().from_filename(tmp_path / "saved.ipynb")
    (tmp_path / "saved.html").write_text(html, "utf-8")
    page, asking, faults = browser.new_page(viewport={"width": 1200, "height": 800}, offline=True), set(), []
    page.route("http*://**", lambda route: route.abort())  # nbconvert's own page asks for MathJax
    page.on("request", lambda request: asking.add(request.frame))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.goto((tmp_path / "saved.html").as_uri())
    first, *others = (one.content_frame() for one in page.query_selector_all("iframe"))
    for frame in (first, *others):
        frame.wait_for_selector("body[aria-busy=false]", state="attached")
    first.uncheck("#show-box")
    assert_seen_from(canvas_of(first), *FROM_THE_CORNER)
    first.click("#top")
    assert_seen_from(canvas_of(first), *TOP)
    for image in map(canvas_of, (others[0], others[-1])):
        assert np.count_nonzero(shades_of(image, MIDDLE_OF_THE_RAMP)) > 5000
        assert not shades_of(image, COLOURS["yellow"]).any()
    assert asking == {page.main_frame} and not faults
    page.close()
