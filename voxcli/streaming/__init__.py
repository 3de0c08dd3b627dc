"""Voxelizing and downsampling within a memory limit, with the bytes of the in-memory run.

A first pass over the input fixes the grid. A second deals the points into slabs: ranges of voxels that fit
in memory, with each voxel's points still in input order. The in-memory code then works on a slab at a time.
"""
