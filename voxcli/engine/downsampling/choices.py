"""The values that downsampling's options accept, apart so that the command line lists them without NumPy."""

KEEPS = ("centroid", "center", "first", "nearest", "lowest", "highest")
RULES = ("mean", "vote", "median", "first", "min", "max")
