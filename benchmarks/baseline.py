"""The last release of voxcli, built from git under another name so that both run in one process."""

from __future__ import annotations

import importlib
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from types import ModuleType

import common

COMMIT = "551de0f"
NAME = f"voxcli_{COMMIT}"


def _build(target: Path) -> None:
    wanted = ["voxcli", "CMakeLists.txt", "pyproject.toml", "README.md", "LICENSE"]
    archive = subprocess.run(["git", "archive", COMMIT, *wanted], cwd=common.ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"commit {COMMIT} is missing; run the benchmark in a full clone")
    with tempfile.TemporaryDirectory() as source, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in files:
            if contents := files.extractfile(member):
                path = Path(source, member.name.replace("voxcli", NAME))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents.read().replace(b"voxcli", NAME.encode()))
        common.run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source)


def _built() -> Path:
    target = common.ROOT / "build" / f"{NAME}-{sys.implementation.cache_tag}"
    if not target.exists():
        _build(target)
    return target


def load() -> ModuleType:
    sys.path.append(str(_built()))
    return importlib.import_module(NAME)


def command() -> tuple[str, ...]:
    return "env", f"PYTHONPATH={_built()}", sys.executable, "-m", NAME
