"""Finding and reading a scan's bounding boxes, for `--boxes`."""
