"""Kernels as native code, on a pool of threads."""
