"""Runs each page's `sh` and `python` blocks, in order, beside a copy of the sample data."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def run(command, folder):
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr[-3000:]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=name_of)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path):
    shell, python = "".join(blocks(page, "sh")), "\n".join(blocks(page, "python"))
    if "torch" in shell + python and importlib.util.find_spec("torch") is None:
        pytest.skip("the page's examples need torch")
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    (tmp_path / "example.py").write_text(python, encoding="utf-8")
    commands = {"sh": ["bash", "-euxo", "pipefail", "-c", shell], "python": [sys.executable, "example.py"]}
    for language in dict.fromkeys(re.findall(r"^```(sh|python)$", page.read_text(encoding="utf-8"), re.M)):
        run(commands[language], tmp_path)


def test_the_readmes_first_command_runs_once_installed(tmp_path):
    setup, _, job = blocks(ROOT / "README.md", "bash")[0].rpartition("&& .venv/bin/")
    assert "pip install" in setup
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    run(["bash", "-c", job], tmp_path)
    assert (tmp_path / "street.npz").exists()


def test_the_tutorial_and_the_guides_can_be_read_in_an_hour():
    guides = [page for page in (ROOT / "docs").glob("*.md") if page.name != "architecture.md"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in guides) <= 12_000


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name_of(page) for page in PAGES[1:] if f"]({name_of(page)})" not in readme] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                anchor
            )
