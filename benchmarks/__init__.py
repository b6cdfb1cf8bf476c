"""fusejit's benchmarks: `python -m benchmarks --help`."""
