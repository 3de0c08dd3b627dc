"""PCL's PCD."""
