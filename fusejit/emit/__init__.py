"""Kernel statements as a Python syntax tree. Internal."""
