"""Five operators of the Ascend kernel libraries, on every backend.

Each takes NumPy arrays or tensors, and changes none of them. If its first argument is a tensor, it returns a
tensor on that device, without gradients. bfloat16 is computed in float32, and rounded once at the end.
"""

from voxcli.ops.operators import dynamic_voxelize, scatter, scatter_sum, sum_last_axis, trunc

__all__ = ["dynamic_voxelize", "scatter", "scatter_sum", "sum_last_axis", "trunc"]
