"""The options: their table, and the kinds of values that they take."""
