"""Kernels on a GPU, on Numba's simulator of one, and as PTX."""
