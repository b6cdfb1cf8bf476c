"""Short spellings of the `ast` nodes that kernels use."""

import ast


def name(identifier: str) -> ast.expr:
    """A variable, or an attribute path such as `cuda.threadIdx.x`."""
    first, *attributes = identifier.split(".")
    node: ast.expr = ast.Name(first, ast.Load())
    for attribute in attributes:
        node = ast.Attribute(node, attribute, ast.Load())
    return node


def number(value: int) -> ast.expr:
    return ast.Constant(value) if value >= 0 else ast.UnaryOp(ast.USub(), ast.Constant(-value))


def call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(name(function), list(args), [])


def assign(identifier: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(identifier, ast.Store())], value, lineno=1)
