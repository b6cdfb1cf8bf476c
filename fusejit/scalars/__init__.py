"""The scalar operations that kernels can use. Internal."""
