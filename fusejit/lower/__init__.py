"""Passes from a scheduled loop nest to kernel statements. `pipeline` lists them. Internal."""
