"""Voxelizing and downsampling within a memory limit, with output identical to an in-memory run's.

A first pass over the input fixes the grid. A second partitions the points into slabs: ranges of voxels that
fit in memory, with each voxel's points still in input order. The in-memory code then processes one slab at a
time.
"""
