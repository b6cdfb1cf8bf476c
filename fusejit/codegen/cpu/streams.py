"""The compiled forms of `stream_store` and `prefetch`."""

from llvmlite import ir

from fusejit.codegen.control_flow import counted_loop
from fusejit.codegen.cpu.expressions import WORD
from fusejit.lower.streaming import LINE_BYTES

_BYTES = ir.IntType(8).as_pointer()
_FIELD = ir.IntType(32)
_LINE = ir.VectorType(WORD, LINE_BYTES // 8)
_DRAIN = "drain"
_FIRST_CACHE, _SECOND_CACHE = 3, 2


def stream_store(
    builder: ir.IRBuilder, run: ir.Value, chunk: ir.Value, itemsize: int, *bounds: ir.Value
) -> None:
    """`bounds` are the chunk's start and stop in the run, and the run's length."""
    in_bytes = (builder.mul(bound, WORD(itemsize)) for bound in bounds)
    drain = builder.module.globals.get(_DRAIN) or _define_drain(builder.module)
    builder.call(drain, [builder.ptrtoint(run, WORD), builder.bitcast(chunk, _BYTES), *in_bytes])


def prefetch(builder: ir.IRBuilder, array: ir.Value, offset: ir.Value, size: int) -> None:
    first = builder.bitcast(builder.gep(array, [offset]), _BYTES)
    for at in range(0, size, LINE_BYTES):
        _fetch(builder, builder.gep(first, [WORD(at)]), _SECOND_CACHE)


def _fetch(builder: ir.IRBuilder, address: ir.Value, locality: int) -> None:
    """An address that is not mapped is harmless."""
    kind = _void(_BYTES, _FIELD, _FIELD, _FIELD)
    intrinsic = builder.module.declare_intrinsic("llvm.prefetch", [_BYTES], kind)
    builder.call(intrinsic, [address, *map(_FIELD, (0, locality, 1))])


def finish_streams(builder: ir.IRBuilder) -> None:
    """Streamed lines are weakly ordered, so another thread could miss them without this."""
    module = builder.module
    if _DRAIN not in module.globals:
        return
    if module.triple.startswith("x86"):
        builder.call(module.declare_intrinsic("llvm.x86.sse.sfence", fnty=_void()), [])
    else:
        builder.fence("seq_cst")


def _void(*arguments: ir.Type) -> ir.FunctionType:
    return ir.FunctionType(ir.VoidType(), arguments)


def _define_drain(module: ir.Module) -> ir.Function:
    """Streams whole lines. What is left of the last one waits before the chunk for the next."""
    function = ir.Function(module, _void(WORD, _BYTES, WORD, WORD, WORD), _DRAIN)
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    run, chunk, *offsets = function.args
    start, stop, end = (builder.add(run, offset) for offset in offsets)

    def source(address: ir.Value) -> ir.Value:
        return builder.gep(chunk, [builder.sub(address, start)])

    def line_at(pointer: ir.Value) -> ir.Value:
        return builder.bitcast(pointer, _LINE.as_pointer())

    def line_of(address: ir.Value) -> ir.Value:
        return builder.and_(address, WORD(-LINE_BYTES))

    def copy(first: ir.Value, last: ir.Value) -> None:
        memcpy = module.declare_intrinsic("llvm.memcpy", [_BYTES, _BYTES, WORD])
        with builder.if_then(builder.icmp_unsigned("<", first, last)):
            target, size = builder.inttoptr(first, _BYTES), builder.sub(last, first)
            builder.call(memcpy, [target, source(first), size, ir.IntType(1)(0)])

    def stream_line(address: ir.Value) -> None:
        line = builder.load(line_at(source(address)), align=1)
        store = builder.store(line, line_at(builder.inttoptr(address, _BYTES)), align=LINE_BYTES)
        store.set_metadata("nontemporal", module.add_metadata([_FIELD(1)]))

    def extreme(symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_unsigned(symbol, a, b), a, b)

    # A run may share its first and last lines with other threads' runs.
    whole = line_of(builder.add(run, WORD(LINE_BYTES - 1)))
    with builder.if_then(builder.icmp_unsigned("==", start, run)):
        # A store that waits for memory holds up all those after it.
        _fetch(builder, builder.inttoptr(end, _BYTES), _FIRST_CACHE)
    copy(start, extreme("<", whole, stop))
    first_line = extreme(">", whole, line_of(start))
    counted_loop(builder, [first_line, line_of(stop), WORD(LINE_BYTES)], stream_line)
    with builder.if_else(builder.icmp_unsigned("==", stop, end)) as (is_last, otherwise):
        with is_last:
            copy(extreme(">", whole, line_of(stop)), stop)
        with otherwise:
            kept = builder.load(line_at(source(builder.sub(stop, WORD(LINE_BYTES)))), align=1)
            builder.store(kept, line_at(builder.gep(chunk, [WORD(-LINE_BYTES)])), align=1)
    builder.ret_void()
    return function
