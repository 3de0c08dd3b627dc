"""What every part uses and none owns: timing, the machine, what fields mean."""
