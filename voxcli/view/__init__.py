"""Looking at voxels. Every output draws a `Scene`."""
