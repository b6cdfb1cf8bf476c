"""From scheduled nests to launches: where results are stored, and the order of the kernels."""
