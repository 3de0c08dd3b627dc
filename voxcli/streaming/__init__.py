"""What working within a memory limit needs: reading in chunks, the budget, and temporary files."""
