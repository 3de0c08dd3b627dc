"""Working on a survey one tile at a time, so that each voxel is made once, from all its points."""
