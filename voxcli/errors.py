"""The errors voxcli raises. Each message names the file (if there is one), the cause and the fix."""


class VoxcliError(Exception):
    """Base of every error that voxcli raises on purpose."""


class UsageError(VoxcliError, ValueError):
    """The settings are wrong or contradict each other."""


class NoVoxelSize(UsageError):
    """Nothing says how large the voxels are."""


class DataError(VoxcliError, ValueError):
    """An input cannot be read, or cannot be processed with these settings."""


class BackendError(VoxcliError, RuntimeError):
    """A backend is unavailable, or failed."""


class NoFloat64(BackendError):
    """A device computes only in float32."""


class OutputError(VoxcliError, OSError):
    """An output exists already, or could not be written."""


def install_hint(extra: str) -> str:
    """With voxcli installed, pip finds the extra without the clone."""
    return f'run pip install "voxcli[{extra}]"'
