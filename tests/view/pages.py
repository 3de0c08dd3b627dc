"""Reading a page in the browser."""

import io
import json
import re

import numpy as np
from view.markers import middle_of, pixels, shades_of

# Only the stage is compared, so a control cannot pass by changing its own looks.
ONLY_THE_STAGE = (
    "nav, footer, .hover, .sight, .labels, .notes, .name { visibility: hidden } canvas { outline: none }"
)
PANEL = 290


def described(file):
    """What a page holds, without a browser."""
    return json.loads(re.search(r'type="application/json">(.*)</script>', file.read_text("utf-8"))[1])


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def stage(page, canvas="#stage"):
    settle(page)
    return pixels(io.BytesIO(page.screenshot(style=ONLY_THE_STAGE, clip=page.locator(canvas).bounding_box())))


def listed(page, selector):
    names, values = (page.locator(f"{selector} {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def place_of(page, colour):
    """In the window."""
    corner = page.locator("#stage").bounding_box()
    return middle_of(shades_of(stage(page), colour)) + np.array([corner["x"], corner["y"]])


def readout(page):
    settle(page)
    return listed(page, "#hover") if page.is_visible("#hover") else None


def hover_over(page, colour):
    page.mouse.move(*place_of(page, colour))
    return readout(page)
