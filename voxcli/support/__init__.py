"""Shared utilities: timing, machine resources, array helpers and the meanings of fields."""
