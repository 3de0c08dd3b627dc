"""Voxelizing: a row for each occupied voxel, with its cell and its reduced features."""
