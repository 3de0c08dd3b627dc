"""Meshes: OBJ, OFF, STL and glTF files, and the objects of trimesh and Open3D."""
