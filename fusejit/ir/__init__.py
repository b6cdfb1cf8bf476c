"""What to compute: index expressions, scalar expressions, stages and programs. Internal."""
