"""Files of raw rows, with no header."""
