"""Reads a loop or a block once, with no side effect, and makes a host program of it.

Start at `region.py`, and then `values.py` and `context.py`. `statements.py` and `expressions.py`
walk the syntax, and `arrays.py` sends array work to inline loops, to kernels or back to NumPy.
Whatever cannot be compiled raises `Refusal` and becomes an exit, from which Python goes on.
"""
