"""The handlers for SciPy, a module for each of its packages.

`handler_of` imports one when it first meets a function of that package, so that a program which
does not use SciPy never loads it.
"""
