"""Property tests, the long fuzzing run, and the mutants that show that they can fail."""
