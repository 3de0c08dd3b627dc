import pytest

from voxcli import backends


@pytest.fixture
def library(monkeypatch):
    """The wheel's `mx_driving` on the emulated chip, with the ascend backend set up to use it."""
    pytest.importorskip("torch")
    from ascend import wheel
    from backends import npu_stand_in

    if not wheel.FOLDER:
        pytest.skip("inapplicable: scripts/check-ascend builds the kernels and runs this")
    backends.shared.cache_clear()
    yield npu_stand_in.install(monkeypatch)
    backends.shared.cache_clear()


# The number of AI cores, and whether they take their turns from the last.
CHIPS = [(1, False), (3, True), (20, False), (24, True), (32, False)]


@pytest.fixture(params=CHIPS, ids=lambda chip: f"{chip[0]} cores")
def cores(library, request, monkeypatch):
    """The number of AI cores of each chip in turn."""
    ai_cores, backwards = request.param
    monkeypatch.setattr(library._C.chip, "ai_cores", ai_cores)
    monkeypatch.setattr(library._C.chip, "backwards", backwards)
    return ai_cores
