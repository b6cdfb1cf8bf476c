"""What an entry of the table holds."""

import ast
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import DTYPES, FLOAT16

Formula = Callable[..., Any]


@immutable
class Op:
    """One scalar operation, in both of its forms.

    `python` takes and gives NumPy scalars. The compiled form is a formula for each kind of operand
    (see `formulas`), and `default` for the kinds without their own. float16 is computed in float32
    unless `half` gives a formula on its bits.

    `loops` lists the operand and result types as `ufunc.types` does, and defaults to those of
    `python`. `cost` is in adds. A `relaxed` operation is one that `fastmath` may rearrange.
    """

    python: Callable[..., Any]
    default: Formula | None = None
    boolean: Formula | None = None
    integer: Formula | None = None
    half: Formula | None = None
    real: Formula | None = None
    complex: Formula | None = None
    infix: type[ast.AST] | None = None
    infix_kinds: str = "biufc"
    loops: Sequence[str] = ()
    cost: int = 1
    relaxed: bool = False

    @cached_property
    def signatures(self) -> dict[tuple[DType, ...], DType]:
        """The result's type for each choice of operand types."""
        loops = self.python.types if isinstance(self.python, np.ufunc) else ()
        typed = (
            [np.dtype(code) for code in loop.replace("->", "")] for loop in self.loops or loops
        )
        return {tuple(types[:-1]): types[-1] for types in typed if set(types) <= set(DTYPES)}

    def operator_for(self, dtypes: Sequence[DType]) -> ast.AST | None:
        """The Python operator that does this to NumPy scalars of these types, if there is one."""
        if self.infix and dtypes[0].kind in self.infix_kinds and len(set(dtypes)) == 1:
            return self.infix()
        return None

    def formula_for(self, dtypes: Sequence[DType]) -> Formula:
        # A leading boolean may be a mask, as in `where`.
        dtype = next((dtype for dtype in dtypes if dtype != BOOL), BOOL)
        by_kind = {"b": self.boolean or self.integer, "f": self.real, "c": self.complex}
        own = self.half if dtype == FLOAT16 else by_kind.get(dtype.kind, self.integer)
        formula = own or self.default
        assert formula, f"{self.python} has a loop for {dtype} but no formula"
        return formula
