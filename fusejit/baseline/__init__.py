"""Runs a function as Python on true arrays, and its hot loops as native code.

Its twin (`twins`) hands each loop to the `interpreter`, which runs statements as small pieces of
Python. Before each trip it asks the loop's site (`sites`) for a region to run instead: a captured
and compiled stretch of the function (`regions`). A site weighs the `costs` against its `visits`,
the trips on the `horizon`, and what is left of the call's `budget`.
"""
