"""Host programs: the scalar code, control flow and launches of a compiled loop."""
