"""The values that options accept. They live apart so that the command line can list them without NumPy."""

REDUCTIONS = ("sum", "mean", "max", "min", "prod", "first", "last")
ORDERS = ("zyx", "xyz")
DTYPES = ("auto", "float32", "float64")
MIXED_LABELS = ("majority", "ignore")
SCATTER_MODES = ("replace", "add", "multiply")
