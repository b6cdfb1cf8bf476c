"""Questions about the syntax tree of a kernel."""

import ast


def nodes(tree, *kinds):
    """The nodes of these kinds in a tree or a list of statements, in source order."""
    found = []
    for node in tree if isinstance(tree, list) else [tree]:
        found += [node] if isinstance(node, kinds) else []
        found += nodes(list(ast.iter_child_nodes(node)), *kinds)
    return found


def calls(tree, function):
    return [call for call in nodes(tree, ast.Call) if ast.unparse(call.func) == function]


def barriers(tree):
    return len(calls(tree, "cuda.syncthreads"))


def branches(tree):
    return nodes(tree, ast.If, ast.IfExp)


def loops(tree):
    return nodes(tree, ast.For)


def ranges(tree):
    """What each loop runs over, as text."""
    return [ast.unparse(loop.iter) for loop in loops(tree)]


def divisions(tree):
    """Integer divisions and remainders."""
    helpers = [call for name in ("floor_div", "floor_mod") for call in calls(tree, name)]
    return nodes(tree, ast.FloorDiv, ast.Mod) + helpers


def accesses(tree, array, context=ast.expr_context):
    """The subscripts of one array: all, or only its `ast.Load`s or `ast.Store`s."""
    found = nodes(tree, ast.Subscript)
    return [node for node in found if node.value.id == array and isinstance(node.ctx, context)]


def index_types(tree):
    return {node.annotation.id for node in nodes(tree, ast.AnnAssign)}
