"""The functions that kernels call for indices and memory. Those for data are in `scalars`."""
