"""Faults planted in a copy of fusejit, to show that the property tests can fail."""
