import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from strategies import HOW_IT_RAN, STRATEGIES, force
from support import SHARED_DATA

from voxcli.cli.app import run

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the tests that are marked slow.")


def pytest_collection_modifyitems(config, items):
    """Browsers and emulated devices are slow wherever they are used."""

    def is_slow(item):
        given = getattr(item, "callspec", None) and item.callspec.params
        names = ("backend", "device_backend", "layer_device")
        is_emulated = given and any(given.get(name) in ("cuda", "ascend") for name in names)
        return item.get_closest_marker("slow") or {"browser", "xvfb"} & {*item.fixturenames} or is_emulated

    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]


def _fail_if_lacking(report):
    """With VOXCLI_REQUIRE_ALL set, a test may skip only where its reason starts with `inapplicable:`."""
    if report.skipped and os.environ.get("VOXCLI_REQUIRE_ALL"):
        reason = report.longrepr[2]
        if not reason.startswith("Skipped: inapplicable:"):
            report.outcome, report.longrepr = "failed", f"{reason}, and VOXCLI_REQUIRE_ALL is set"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_lacking((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_lacking((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which may not be redistributed with the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the real files are not in {SHARED_DATA}")
    return SHARED_DATA


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder.

    A memory limit then also counts what earlier tests left resident, so give 100G to make a job stream.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def every_strategy(cli):
    """Runs a command with each strategy forced, checks that nothing differs, and returns the run in slabs."""

    def outcome(arguments, strategy, sizes):
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        with pytest.MonkeyPatch.context() as patch:
            flags, names = force(patch, strategy, *sizes)
            ran = cli(*arguments, *flags, "--json")
        ran.strategy = names[-1] if names else None
        return ran, {path.name: path.read_bytes() for path in Path("out").iterdir()}

    def compare(*arguments, output="a.npz", fails=False, sizes=()):
        arguments = (*arguments, "-o", f"out/{output}")
        plain, expected = outcome(arguments, STRATEGIES[0], sizes)
        assert (plain.status != 0) == fails, plain.err
        used = []
        for strategy in STRATEGIES[1:]:
            ran, files = outcome(arguments, strategy, sizes)
            assert files == expected, (strategy, ran.err)
            used.append(ran.strategy)
            if fails:
                assert (ran.status, ran.err.splitlines()[-1]) == (plain.status, plain.err.strip())
                continue
            assert ran.json["streamed"] == (strategy != "running")
            facts = [{k: v for k, v in one.json.items() if k not in HOW_IT_RAN} for one in (plain, ran)]
            assert facts[1] == facts[0], strategy
        ran.has_run_incrementally = used == ["running", "running", "slabs"]
        return ran

    return compare
