"""Occupancy grids: which voxels hold a point, which a beam crossed, and which nobody saw."""
