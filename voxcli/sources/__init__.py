"""From what the user gave to samples: paths, dataset layouts, bags, poses, labels and side files.

`samples.find_samples` is the way in for every command and Python call, and `reading.py` reads what it finds.
"""
