"""What several operations need: the precision and the lattice, cell rules, votes and a stream's passes."""
