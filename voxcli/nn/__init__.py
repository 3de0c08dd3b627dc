"""Voxelizing inside a network: grouping batches of points, and reducing their features with gradients."""

from voxcli.errors import install_hint

try:
    from voxcli.nn.groups import Groups, group, group_cells
    from voxcli.nn.pooling import dense, gather, scatter
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(f"voxcli.nn needs torch; {install_hint('torch')}", name="torch") from None

__all__ = ["Groups", "dense", "gather", "group", "group_cells", "scatter"]
