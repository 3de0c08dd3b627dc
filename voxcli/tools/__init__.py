"""The jobs beside voxelizing: timing and checking backends, comparing results, operators on files."""
