"""Downsampling: one point per voxel, with every field kept."""
