"""The statements of a kernel as text, at any point of lowering."""

from collections.abc import Iterator, Sequence

from fusejit.ir.expr import Expr
from fusejit.ir.printing import Printer, indented
from fusejit.lower.kernel_ir import (
    AwaitCopies,
    Barrier,
    Body,
    For,
    If,
    Let,
    Produce,
    Read,
    Store,
    Unswitch,
)


def kernel_text(body: Body) -> str:
    return "\n".join(_KernelPrinter().body(body))


class _KernelPrinter(Printer):
    def node(self, node: Expr, operands: Sequence[str]) -> str:
        if not isinstance(node, Read):
            return super().node(node, operands)
        name = self.name(node.storage, node.storage.name)
        return name if node.storage.memory == "register" else f"{name}[{self.index(node.address)}]"

    def body(self, body: Body) -> Iterator[str]:
        for statement in body:
            match statement:
                case Let(var, value):
                    yield f"let {self.atom(var)} = {self.index(value)}"
                case For(var, start, stop, inner, mode, step=step):
                    bounds = self.indices([start, stop]) + (f", {step}" if step != 1 else "")
                    yield from self._nested(f"for {self.atom(var)} in {mode}({bounds})", inner)
                case If(conditions, then, otherwise):
                    yield from self._nested(f"if {self.test(conditions)}", then)
                    yield from self._nested("else", otherwise) if otherwise else ()
                case Store(targets, values, form):
                    lines, texts = self.values(targets + values)
                    left, right = ", ".join(texts[: len(targets)]), ", ".join(texts[len(targets) :])
                    yield from lines
                    yield f"{left} = {right}" + (f"  # {form}" if form != "scalar" else "")
                case Produce(stage, inner):
                    yield from self._nested(f"produce {self.name(stage, stage.name)}", inner)
                case Unswitch(inner):
                    yield from self._nested("unswitch", inner)
                case Barrier():
                    yield "barrier"
                case AwaitCopies(pending):
                    yield f"await all but {pending} copies"

    def _nested(self, head: str, body: Body) -> Iterator[str]:
        yield f"{head}:"
        yield from indented(self.body(body))
