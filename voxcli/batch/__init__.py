"""Whole datasets: finding the files, planning and resuming the work, and spreading it over processes."""
