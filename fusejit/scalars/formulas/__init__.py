"""The compiled forms of the table's operations, as arithmetic on `Value`s that emits LLVM IR.

A formula makes choices with `where`, not with branches, so that a loop around it vectorises.
"""
