"""The jobs from file to file: read, voxelize or thin, write, each timed."""
