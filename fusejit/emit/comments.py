"""Comments in a kernel's source, for which Python's syntax trees have no node."""

import ast
import copy
from typing import Any

from fusejit.lower.buffers import Buffer

_ATTRIBUTE = "comment"


def comment_on(node: ast.stmt, name: str, buffer: Buffer) -> None:
    """Says that `node` starts to fill a stage. It has no size, so that other sizes share it."""
    halo = ", ".join(f"{before}+{after}" for before, after in buffer.halo)
    text = f"# {name}, in {buffer.memory} memory"
    setattr(
        node, _ATTRIBUTE, f"{text}, with a halo of {halo}" if any(map(any, buffer.halo)) else text
    )


def with_comments(tree: ast.Module) -> str:
    return ast.unparse(_spelled_out(tree)) + "\n"


def _spelled_out(node: Any) -> Any:
    """A copy in which each comment is a name, which `ast.unparse` writes as it stands."""
    blocks = [field for field in ("body", "orelse") if hasattr(node, field)]
    made = copy.copy(node) if blocks else node
    for field in blocks:
        statements: list[ast.stmt] = []
        for statement in getattr(node, field):
            if text := getattr(statement, _ATTRIBUTE, None):
                statements.append(ast.Expr(ast.Name(text)))
            statements.append(_spelled_out(statement))
        setattr(made, field, statements)
    return made
