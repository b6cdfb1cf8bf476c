"""Faults planted in a copy of the lowering, to show that the property tests can fail."""
