"""What is done to points before they get cells.

Each step is a small value (`base.py`), which `compiling.py` makes from the options and `applying.py` runs.
"""
