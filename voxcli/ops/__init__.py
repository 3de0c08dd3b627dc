"""Five operators of the Ascend kernel libraries, on every backend."""

from voxcli.ops.operators import dynamic_voxelize, scatter, scatter_sum, sum_last_axis, trunc

__all__ = ["dynamic_voxelize", "scatter", "scatter_sum", "sum_last_axis", "trunc"]
