import pytest

from voxcli import backends
from voxcli.errors import BackendError

# A backend, and after the dash the instruction set that is forced.
VARIANTS = ["numpy", "cpu-avx2", "cpu-portable"]


@pytest.fixture(scope="module", params=VARIANTS)
def backend(request):
    """The name of each backend in turn."""
    name, _, instruction_set = request.param.partition("-")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOXCLI_INSTRUCTION_SET", instruction_set)
        backends.shared.cache_clear()
        try:
            assert instruction_set in backends.shared(name, None).device
        except BackendError as error:
            pytest.skip(str(error))
        yield name
    backends.shared.cache_clear()
