"""Runs a function as Python on true arrays, and its hot loops as native code.

`instrument` hands each loop to the `interpreter`, which runs its statements as `pieces` of Python
and asks their `sites` for a compiled `region` to run instead. A site weighs the `costs` against
the trips on the `horizon`.
"""
