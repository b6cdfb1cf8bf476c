"""Kernels as LLVM modules for the CPU."""
