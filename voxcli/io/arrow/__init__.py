"""Feather and Parquet."""
