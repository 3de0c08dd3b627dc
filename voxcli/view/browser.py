"""Showing a page in the desktop's browser."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from voxcli.io.atomic import atomic_write
from voxcli.view.window import has_display


def is_desktop() -> bool:
    return has_display() and "SSH_CONNECTION" not in os.environ


def open_page(write: Callable[[BinaryIO], None]) -> tuple[Path, bool]:
    """The page's file, and whether a browser took it."""
    import webbrowser

    # The page stays, because the browser reads it after this process has ended.
    page = Path(tempfile.mkdtemp(prefix="voxcli-"), "view.html")
    with atomic_write(page, overwrite=False) as file:
        write(file)
    return page, webbrowser.open(page.as_uri())
