"""One module for each kind of table that `python -m benchmarks` prints."""
