"""Indices and expressions as text, for people who work on the passes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fusejit.ir.expr import Apply, Const, Expr, Named, Position, Scalar, Select
from fusejit.ir.index import ZERO, Atom, Binary, Conditions, Index, Lookup, Size, Var
from fusejit.ir.program import Load
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import walk

_LONGEST_OPERAND = 60


class Printer:
    """Gives each variable, stage and array a name of its own: `i`, `i'2`, `i'3`."""

    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._taken: Counter[str] = Counter()
        self._values: dict[Expr, str] = {}

    def name(self, thing: object, wanted: str) -> str:
        if thing not in self._names:
            wanted = wanted or "_"
            self._taken[wanted] += 1
            count = self._taken[wanted]
            self._names[thing] = wanted if count == 1 else f"{wanted}'{count}"
        return self._names[thing]

    def index(self, index: Index) -> str:
        terms = [
            " * ".join([*([] if k == 1 else [str(k)]), *map(self.atom, monomial)])
            for monomial, k in index.terms
        ]
        if index.constant or not terms:
            terms.append(str(index.constant))
        return " + ".join(terms).replace("-1 * ", "-").replace("+ -", "- ")

    def indices(self, indices: Iterable[Index]) -> str:
        return ", ".join(map(self.index, indices))

    def atom(self, atom: Atom) -> str:
        match atom:
            case Var(name) | Size(name):
                return self.name(atom, name)
            case Lookup(value):
                return f"lookup({self._values.get(value, value)})"
        assert isinstance(atom, Binary)
        return f"{type(atom).__name__.lower()}({self.indices(atom.operands)})"

    def test(self, conditions: Conditions) -> str:
        return " and ".join(f"{self.index(condition)} >= 0" for condition in conditions)

    def ranges(self, variables: Iterable[Var]) -> str:
        return ", ".join(
            f"{'' if var.start is ZERO else f'{self.index(var.start)} <= '}"
            f"{self.atom(var)} < {self.index(var.stop)}"
            for var in variables
        )

    def values(self, roots: Sequence[Expr]) -> tuple[list[str], list[str]]:
        """Lines that define the shared and the long subexpressions, and the text of each root."""
        nodes, lines = list(walk(roots)), list[str]()
        uses = Counter(child for node in nodes for child in node.children)
        for node in nodes:
            text = self.node(node, [self._values[operand] for operand in node.operands])
            is_shared = uses[node] > 1 and node.operands
            if is_shared or (uses[node] and len(text) > _LONGEST_OPERAND):
                lines.append(f"%{len(lines)} = {text}")
                text = f"%{len(lines) - 1}"
            self._values[node] = text
        return lines, [self._values[root] for root in roots]

    def node(self, node: Expr, operands: Sequence[str]) -> str:
        match node:
            case Const():
                return f"{node.dtype}({node})"
            case Scalar(name):
                return self.name(node, name or "scalar")
            case Position(index):
                return f"int64({self.index(index)})"
            case Load(source, at, component):
                part = f".{component}" if len(source.dtypes) > 1 else ""
                return f"{self.name(source, source.name)}{part}[{self.indices(at)}]"
            case Apply(op):
                return f"{node.dtype if op == 'cast' else op}({', '.join(operands)})"
            case Select(conditions):
                return f"({operands[0]} if {self.test(conditions)} else {operands[1]})"
            case Named(name):
                return f"({name} := {operands[0]})"
        assert isinstance(node, Reduce)
        kinds, terms = "/".join(node.reducer.kinds), ", ".join(operands)
        return f"{kinds}({terms} for {self.ranges(node.axes)}).{node.component}"


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)
