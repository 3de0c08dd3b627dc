import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from support import SHARED_DATA

from voxcli.cli.app import run

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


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
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return invoke
