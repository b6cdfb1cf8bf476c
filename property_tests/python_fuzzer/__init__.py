"""Draws whole Python scripts, and checks that `fuse` changes nothing that they can observe."""
