"""Runs a NumPy function on recording arrays and turns the record into programs. Internal."""
