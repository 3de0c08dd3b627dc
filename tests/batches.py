"""Looking at what a batch left behind."""

import json
import time
from pathlib import Path


def outputs(folder):
    """The contents of every file in `folder`, less the manifest and its lock."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in files
        if "manifest" not in path.name
    }


def manifest(folder):
    return [json.loads(line) for line in Path(folder, "manifest.jsonl").read_text().splitlines()]


def counts(ran):
    report = json.loads(ran.out)
    return report["done"], report["skipped"], report["failed"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return met
