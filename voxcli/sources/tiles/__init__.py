"""LAS and LAZ files as the tiles of one survey."""
