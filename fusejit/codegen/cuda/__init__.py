"""Kernels as functions that numba-cuda compiles."""
