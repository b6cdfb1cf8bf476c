"""Compiles, caches and launches kernels. Internal."""
