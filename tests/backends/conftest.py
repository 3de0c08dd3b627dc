import contextlib
import platform

import pytest

from voxcli import backends
from voxcli.errors import BackendError


def runs_here(name, device=None):
    with contextlib.suppress(BackendError):
        return backends.create(name, device)


# A backend, and after the dash what is forced on it. `torch-steps` takes the path of MPS and NPU devices.
HOST_VARIANTS = [
    "numpy",
    *(["cpu-neon"] if platform.machine() in ("aarch64", "arm64") else ["cpu-avx512", "cpu-avx2"]),
    "cpu-portable",
]
DEVICE_VARIANTS = ["torch", "torch-steps", "cuda", "ascend"]
DEVICE_VARIANTS += [f"torch-{device}" for device in ("cuda", "mps", "npu") if runs_here("torch", device)]

# Triton compiles or interprets from the moment it is imported, which torch does at any operator of voxcli.nn.
if not runs_here("cuda"):
    with pytest.MonkeyPatch.context() as early, contextlib.suppress(ImportError):
        early.setenv("TRITON_INTERPRET", "1")
        import triton.language  # noqa: F401


def arrange(patch, name, forced):
    """Real hardware where there is some; otherwise Triton's interpreter and the NPU's stand-in."""
    if name in ("numpy", "cpu"):
        patch.setenv("VOXCLI_INSTRUCTION_SET", forced)
        return
    pytest.importorskip("torch")
    if forced == "steps":
        patch.setattr("voxcli.backends.torch.grouping.TRUSTED_SORTS", ())
        patch.setattr("voxcli.backends.torch.folding.SEGMENT_DEVICES", ())
    elif forced:
        patch.setattr("voxcli.backends.torch.plain.TorchBackend.__init__.__defaults__", (forced,))
    elif name == "cuda" and not runs_here(name):
        patch.setenv("TRITON_INTERPRET", "1")
    elif name == "ascend" and not runs_here(name):
        from backends import npu_stand_in

        npu_stand_in.install(patch)


def use(variant):
    name, _, forced = variant.partition("-")
    with pytest.MonkeyPatch.context() as patch:
        arrange(patch, name, forced)
        backends.shared.cache_clear()
        try:
            device = backends.shared(name, None).device
        except BackendError as error:
            if name in ("torch", "ascend") or "failed to load" in str(error):
                raise
            pytest.skip(f"inapplicable: {error}" if "VOXCLI_INSTRUCTION_SET" in str(error) else str(error))
        assert name != "cpu" or forced in device
        yield name
    backends.shared.cache_clear()


@pytest.fixture(scope="module", params=HOST_VARIANTS + DEVICE_VARIANTS)
def backend(request):
    """The name of each backend in turn."""
    yield from use(request.param)


@pytest.fixture(scope="module", params=DEVICE_VARIANTS)
def device_backend(request):
    yield from use(request.param)


@pytest.fixture(scope="module", params=HOST_VARIANTS[1:] + DEVICE_VARIANTS)
def layer_device(request):
    """With each backend of `voxcli.nn` in turn, the device to put tensors on."""
    torch = pytest.importorskip("torch")
    from voxcli.nn import devices

    for name in use(request.param):
        hardware = getattr(backends.shared(name, None), "hardware", None)
        devices.chosen_layer.cache_clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(devices.VARIABLE, name)
            yield hardware.place if hardware else torch.device("cpu")
        devices.chosen_layer.cache_clear()


@pytest.fixture
def ascend():
    yield from use("ascend")
