"""The three operations."""
