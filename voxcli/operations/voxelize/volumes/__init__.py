"""Voxels as a whole grid, in the formats of binvox, MagicaVoxel and ParaView. Each has a module here."""
