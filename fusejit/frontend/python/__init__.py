"""Runs the user's Python so that its array work reaches the recorder."""
