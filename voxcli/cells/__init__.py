"""From coordinates to cells: the working precision, the lattice, points on borders, and other cell rules."""
