"""Recordings: scans with their times, poses and labels, from files, dataset folders and bags."""
