"""Reads a loop or a block once, with no side effect, and makes a host program of it.

Start at `region.py`. Whatever cannot be compiled becomes an exit, from which Python goes on.
"""
