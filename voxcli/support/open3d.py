"""Importing Open3D, which is optional."""

from __future__ import annotations

from typing import Any

from voxcli.errors import BackendError, install_hint


def import_open3d(user: str, instead: str = "") -> Any:
    """`user` is what needs it, and `instead` another way out, with its leading comma."""
    try:
        import open3d
    except ModuleNotFoundError as error:
        raise BackendError(f"{user} needs Open3D ({error}); {install_hint('open3d')}{instead}") from error
    except (ImportError, OSError) as error:
        raise BackendError(
            f"Open3D lacks a system library ({error}); run apt install libgl1 libegl1 libusb-1.0-0{instead}"
        ) from error
    return open3d
