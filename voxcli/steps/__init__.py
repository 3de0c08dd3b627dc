"""What is done to points before they get cells.

Each step is a small value (`base.py`). `compiling.py` makes them from the options, and `applying.py` runs them.
"""
