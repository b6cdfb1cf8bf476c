"""What recording writes down, and its translation into a program."""
