"""From points in memory to a result, on any backend."""
