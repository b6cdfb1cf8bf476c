"""Turns a Python function's NumPy calls into programs. Internal.

`python` runs the function, `numpy` and `scipy` record what it does to arrays, `tape` turns the
record into programs, and `replay` repeats a call without its Python. `recorder` is the way in.
`capture` reads a long loop whole, and `code` has facts about Python code.
"""
