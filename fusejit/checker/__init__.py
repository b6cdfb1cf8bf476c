"""A deterministic interpreter of kernels that reports the faults which a GPU would hide."""
