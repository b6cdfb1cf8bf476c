"""Passes from a scheduled loop nest to kernel statements. Internal."""
