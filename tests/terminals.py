"""Running the command on a terminal of its own."""

import contextlib
import os
import subprocess

import pytest
from support import VOXCLI


def shown(*arguments, streams=("stdout", "stderr"), variables=None, **options):
    """What the command prints there, with its control codes."""
    ours, theirs = pytest.importorskip("pty").openpty()
    inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    env = inherited | {"TERM": "xterm-256color", "COLUMNS": "100", "PYTHONUTF8": "1"} | (variables or {})
    command, text = [*VOXCLI, *map(str, arguments)], b""
    with subprocess.Popen(command, env=env, **dict.fromkeys(streams, theirs), **options) as child:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while piece := os.read(ours, 4096):
                text += piece
    os.close(ours)
    assert child.returncode == 0, text
    return text.decode()
