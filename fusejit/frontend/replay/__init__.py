"""Repeats a recorded call without running its Python, when guards prove that it would be the same.

While a call is recorded, its loads become `guards` and its launches, library calls and stores a
`script`. Both go into the `source` of one function, which `replays` keeps. Numbers that change
between calls are `varying`.
"""
