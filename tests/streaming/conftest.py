import shutil
from pathlib import Path

import pytest

from voxcli.streaming import budget

_HOW_IT_RAN = ("seconds", "peak_memory_bytes", "streamed", "spilled_bytes")


@pytest.fixture
def shrink(monkeypatch):
    """Makes a few hundred points as hard to stream as billions are."""

    def to(chunk=37, slab=90, held=2000):
        monkeypatch.setattr(budget, "MOST_CHUNK_ROWS", chunk)
        monkeypatch.setattr(budget, "MOST_SLAB_ROWS", slab)
        monkeypatch.setattr(budget.Budget, "held_bytes", held)

    to()
    return to


@pytest.fixture
def both_ways(cli, shrink):
    """Runs a command in memory and streamed, checks that nothing differs, and returns the streamed run."""

    def outcome(*arguments):
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        ran = cli(*arguments, "--json")
        return ran, {path.name: path.read_bytes() for path in Path("out").iterdir()}

    def compare(*arguments, output="a.npz", fails=False):
        plain, expected = outcome(*arguments, "-o", f"out/{output}")
        streamed, files = outcome(*arguments, "-o", f"out/{output}", "--memory-limit", "100G")
        assert files == expected, streamed.err
        assert (plain.status != 0) == fails, plain.err
        if fails:
            assert (streamed.status, streamed.err.splitlines()[-1]) == (plain.status, plain.err.strip())
            return streamed
        assert (plain.json["streamed"], streamed.json["streamed"]) == (False, True)
        facts = [{k: v for k, v in ran.json.items() if k not in _HOW_IT_RAN} for ran in (plain, streamed)]
        assert facts[1] == facts[0]
        return streamed

    return compare
