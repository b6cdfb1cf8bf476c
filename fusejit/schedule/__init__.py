"""Where and in which order each stage is computed. Internal."""
