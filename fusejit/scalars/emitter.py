"""The LLVM instructions behind `Value`, for the CPU and for NVVM's older dialect."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from llvmlite import ir

from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import FLOAT32
from fusejit.scalars.formulas.value import Value, where

# Not `nnan` or `ninf`: NaN and infinity propagate under fastmath too.
_FASTMATH_FLAGS = ("contract", "reassoc", "arcp")

_INSTRUCTIONS = {"ceil", "copysign", "fabs", "floor", "fma", "rint", "sqrt", "trunc"}
_PURE = ("nounwind", "readnone", "willreturn")
_VECTOR_BYTES = (16, 32, 64)

PartialFormula = Callable[..., tuple[Value, Value]]


@immutable
class Emitter:
    """Appends to `builder`. With several `lanes`, every value is a vector."""

    builder: ir.IRBuilder
    on_gpu: bool
    fastmath: bool = False
    lanes: int = 1

    def type_of(self, dtype: DType) -> ir.Type:
        if dtype.kind == "f":
            element = ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
        else:
            element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
        return element if self.lanes == 1 else ir.VectorType(element, self.lanes)

    def constant(self, number: float, dtype: DType) -> Value:
        number = float(number) if dtype.kind == "f" else int(number)
        lanes = number if self.lanes == 1 else [number] * self.lanes
        return Value(self, ir.Constant(self.type_of(dtype), lanes), dtype)

    def instruction(self, name: str, a: Value, b: Value) -> Value:
        return Value(self, getattr(self.builder, name)(a.llvm, b.llvm), a.dtype)

    def arithmetic(self, name: str, a: Value, b: Value, flags: Sequence[str] = ()) -> Value:
        """`fadd`, `fsub`, `fmul` or `fdiv`."""
        if self.on_gpu and not self.fastmath and name != "fdiv":
            # NVVM and ptxas fuse a multiply and an add unless they name their rounding.
            return self._call(f"__nv_{'f' if a.dtype == FLOAT32 else 'd'}{name[1:]}_rn", [a, b])
        flags = _FASTMATH_FLAGS if self.fastmath else flags
        return Value(self, getattr(self.builder, name)(a.llvm, b.llvm, flags=flags), a.dtype)

    def compare(self, symbol: str, a: Value, b: Value) -> Value:
        if a.dtype.kind == "f":
            method = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        else:
            method = self.builder.icmp_signed if a.signed else self.builder.icmp_unsigned
        return Value(self, method(symbol, a.llvm, b.llvm), BOOL)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return Value(self, self.builder.select(condition.llvm, a.llvm, b.llvm), a.dtype)

    def convert(self, name: str, x: Value, dtype: DType) -> Value:
        return Value(self, getattr(self.builder, name)(x.llvm, self.type_of(dtype)), dtype)

    def float_to_integer(self, x: Value, dtype: DType) -> Value:
        """Out of range the result is unspecified, but it is one value, safe to clamp or test."""
        integer = self.convert("fptosi" if dtype.kind == "i" else "fptoui", x, dtype)
        if self.on_gpu:
            return integer
        frozen = ir.Instruction(self.builder.block, integer.llvm.type, "freeze", [integer.llvm])
        self.builder._insert(frozen)
        return Value(self, frozen, dtype)

    def ptx(self, instruction: str, constraints: str, x: Value, dtype: DType) -> Value:
        signature = ir.FunctionType(self.type_of(dtype), [x.llvm.type])
        text = f"{instruction} $0, $1;"
        result = self.builder.asm(signature, text, constraints, [x.llvm], side_effect=False)
        return Value(self, result, dtype)

    def intrinsic(self, name: str, *args: Value, flags: Sequence[str] = ()) -> Value:
        return self._call(f"llvm.{name}.{self._suffix(args[0].dtype)}", args, flags)

    def standard(self, name: str, *args: Value) -> Value:
        """A function of C's math library: one instruction for some, a call per lane for others."""
        symbol = name + "f" if args[0].dtype == FLOAT32 else name
        if self.on_gpu:
            return self._call(f"__nv_{symbol}", args)
        if name in _INSTRUCTIONS:
            return self.intrinsic(name, *args)
        if symbol == "hypotf" and "windows" in self.builder.module.triple:
            # Windows' headers define it inline, in terms of this.
            symbol = "_hypotf"
        function = replace(self, lanes=1)._declare(symbol, args[0].dtype, len(args))
        add_attributes(function, *_PURE)
        if self.lanes == 1:
            return self._call(symbol, args)
        vector = args[0].llvm
        for lane in map(ir.IntType(32), range(self.lanes)):
            elements = [self.builder.extract_element(arg.llvm, lane) for arg in args]
            vector = self.builder.insert_element(
                vector, self.builder.call(function, elements), lane
            )
        return Value(self, vector, args[0].dtype)

    def repeat_until_zero(
        self, step: Callable[..., Sequence[Value]], *start: Value
    ) -> Sequence[Value]:
        """Replaces the state by `step(*state)` until its first value is zero."""
        builder, entry = self.builder, self.builder.block
        test, body, done = (builder.append_basic_block(name) for name in ("test", "step", "done"))
        builder.branch(test)
        builder.position_at_end(test)
        state = [Value(self, builder.phi(value.llvm.type), value.dtype) for value in start]
        builder.cbranch(state[0].equals(0).llvm, done, body)
        builder.position_at_end(body)
        for current, first, following in zip(state, start, step(*state), strict=True):
            current.llvm.add_incoming(first.llvm, entry)
            current.llvm.add_incoming(following.llvm, builder.block)
        builder.branch(test)
        builder.position_at_end(done)
        return state

    def with_fallback(
        self, name: str, usual: PartialFormula, rare: Callable[..., Value], *args: Value
    ) -> Value:
        """The result of `usual`, which also tells where it fails, or else that of `rare`.

        A branch would stop a CPU loop from vectorising. So there the branch is inside a function,
        which tells the vectoriser of its own vector versions.
        """
        if self.on_gpu:
            return _branch_to_fallback(self, usual, rare, args)
        dtype, count = args[0].dtype, len(args)

        def define(lanes: int) -> ir.Function:
            emitter = replace(self, lanes=lanes)
            function = emitter._declare(f"fusejit.{name}.{emitter._suffix(dtype)}", dtype, count)
            _define_with_fallback(function, usual, rare, dtype, lanes)
            return function

        symbol = f"fusejit.{name}.{self._suffix(dtype)}"
        if symbol not in self.builder.module.globals:
            variants = ",".join(
                f"_ZGV_LLVM_N{lanes}{'v' * count}_{symbol}({define(lanes).name})"
                for lanes in (size // dtype.itemsize for size in _VECTOR_BYTES)
            )
            add_attributes(define(1), f'"vector-function-abi-variant"="{variants}"')
        return self._call(symbol, args)

    def _suffix(self, dtype: DType) -> str:
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def _declare(self, symbol: str, dtype: DType, count: int) -> ir.Function:
        module, value_type = self.builder.module, self.type_of(dtype)
        if symbol in module.globals:
            return module.globals[symbol]
        return ir.Function(module, ir.FunctionType(value_type, [value_type] * count), symbol)

    def _call(self, symbol: str, args: Sequence[Value], flags: Sequence[str] = ()) -> Value:
        """A function whose operands and result all have one type."""
        dtype = args[0].dtype
        function = self._declare(symbol, dtype, len(args))
        return Value(
            self, self.builder.call(function, [a.llvm for a in args], fastmath=flags), dtype
        )


def _define_with_fallback(
    function: ir.Function,
    usual: PartialFormula,
    rare: Callable[..., Value],
    dtype: DType,
    lanes: int,
) -> None:
    # Nothing calls a vector version until late, and this linkage keeps it until then.
    function.linkage = "weak_odr"
    add_attributes(function, "noinline", "speculatable", *_PURE)
    builder = ir.IRBuilder(function.append_basic_block())
    emitter = Emitter(builder, on_gpu=False, lanes=lanes)
    args = [Value(emitter, arg, dtype) for arg in function.args]
    builder.ret(_branch_to_fallback(emitter, usual, rare, args).llvm)


def _branch_to_fallback(
    emitter: Emitter, usual: PartialFormula, rare: Callable[..., Value], args: Sequence[Value]
) -> Value:
    result, failed = usual(*args)
    builder, before = emitter.builder, emitter.builder.block
    mask = builder.bitcast(failed.llvm, ir.IntType(emitter.lanes))
    with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
        # Lane by lane, so that a result does not depend on its neighbours.
        mended, mended_in = where(failed, rare(*args), result), builder.block
    merged = builder.phi(result.llvm.type)
    merged.add_incoming(result.llvm, before)
    merged.add_incoming(mended.llvm, mended_in)
    return replace(result, llvm=merged)


def add_attributes(function: ir.Function, *attributes: str) -> None:
    # llvmlite's own `add` refuses the attributes that are newer than its list.
    set.update(function.attributes, attributes)
