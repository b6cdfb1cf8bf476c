"""One planted fault. It is matched against the syntax tree, so formatting does not matter."""

import ast
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Mutant:
    """In `fusejit/<file>`, the one expression that equals `right` becomes `wrong`."""

    name: str
    file: str
    right: str
    wrong: str

    @property
    def path(self):
        return Path("fusejit", self.file)

    def source(self):
        """The text of the file with the fault in it."""
        planter = _Planter(ast.unparse(_expression(self.right)), _expression(self.wrong))
        tree = planter.visit(ast.parse((ROOT / self.path).read_text()))
        if planter.count != 1:
            raise LookupError(
                f"mutant {self.name} expects `{self.right}` once in {self.path}, and finds it "
                f"{planter.count} times. Update it in property_tests/mutants/faults.py."
            )
        return ast.unparse(tree)


def _expression(text):
    return ast.parse(text, mode="eval").body


class _Planter(ast.NodeTransformer):
    def __init__(self, right, wrong):
        self.right, self.wrong, self.count = right, wrong, 0

    def visit(self, node):
        if isinstance(node, ast.expr) and ast.unparse(node) == self.right:
            self.count += 1
            return self.wrong
        return self.generic_visit(node)
