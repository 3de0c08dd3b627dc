"""The options that flags, TOML files and Python share. Nothing here loads NumPy."""
