"""The three operations. Each is a folder with all that is particular to it, and a subclass of `Operation`.

`driver.py` runs any of them on a sample.
"""
