"""The GPU's own intrinsics, for NVVM. `plain` says what they mean."""

from typing import Any

from llvmlite import ir
from numba import types

from fusejit.codegen.indices import element_address
from fusejit.ir.program import VECTOR_BYTES
from fusejit.schedule.gpu_limits import WARP

_GLOBAL, _SHARED = 1, 3
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ALL_LANES = -1
_BUTTERFLY = 3


def _bytes(kind: Any) -> int:
    return 1 if kind == types.boolean else int(kind.bitwidth) // 8


def _carrier(kind: Any, lanes: int) -> ir.Type:
    """The type that moves so many elements in one instruction. Small ones travel in words."""
    size, part = lanes * _bytes(kind), getattr(kind, "underlying_float", kind)
    width = min(size, max(4, _bytes(part)))
    element = ir.IntType(8 * width)
    if isinstance(part, types.Float):
        element = ir.FloatType() if width == 4 else ir.DoubleType()
    return element if size == width else ir.VectorType(element, size // width)


def _reinterpret(builder: ir.IRBuilder, value: ir.Value, kind: ir.Type) -> ir.Value:
    """The same bits as another type, through memory that the optimiser removes."""
    with builder.goto_entry_block():
        slot = builder.alloca(ir.ArrayType(_I64, 2))
        slot.align = 16
    builder.store(value, builder.bitcast(slot, value.type.as_pointer()))
    return builder.load(builder.bitcast(slot, kind.as_pointer()))


def _in_space(builder: ir.IRBuilder, address: ir.Value, space: int) -> ir.Value:
    return builder.addrspacecast(address, address.type.pointee.as_pointer(space))


def _read(builder: ir.IRBuilder, address: ir.Value, size: int, constant: bool) -> ir.Value:
    """Memory that the kernel never writes is read through the read-only cache."""
    if not constant:
        return builder.load(address, align=size)
    value = builder.load(_in_space(builder, address, _GLOBAL), align=size)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _vector_address(builder: ir.IRBuilder, kind: Any, lanes: int, *place: ir.Value) -> ir.Value:
    return builder.bitcast(element_address(builder, *place), _carrier(kind, lanes).as_pointer())


def _load_constant(typing: Any, pointer: Any, offset: Any) -> Any:
    kind = pointer.dtype

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        alignment = _bytes(getattr(kind, "underlying_float", kind))
        data = _read(builder, element_address(builder, *args), alignment, constant=True)
        return context.get_data_as_value(builder, kind, data)

    return kind(pointer, types.int64), emit


def _vector_loader(constant: bool) -> Any:
    def load_vector(typing: Any, pointer: Any, offset: Any, count: Any) -> Any:
        kind, lanes = pointer.dtype, count.literal_value
        result = types.UniTuple(kind, lanes)

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            address = _vector_address(builder, kind, lanes, *args[:2])
            vector = _read(builder, address, lanes * _bytes(kind), constant)
            data = _reinterpret(builder, vector, context.get_data_type(result))
            return context.get_data_as_value(builder, result, data)

        return result(pointer, types.int64, count), emit

    return load_vector


def _store_vector(typing: Any, pointer: Any, offset: Any, values: Any) -> Any:
    kind, lanes = pointer.dtype, len(values)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.get_value_as_data(builder, values, args[2])
        vector = _reinterpret(builder, data, _carrier(kind, lanes))
        address = _vector_address(builder, kind, lanes, *args[:2])
        builder.store(vector, address, align=lanes * _bytes(kind))

    return (types.none(pointer, types.int64, values), emit) if set(values) == {kind} else None


def _span_loader(constant: bool) -> Any:
    def load_span(typing: Any, pointer: Any, offset: Any, count: Any, width: Any) -> Any:
        kind, lanes = pointer.dtype, width.literal_value

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            firsts = range(0, count.literal_value, lanes)
            with builder.goto_entry_block():
                held = builder.alloca(ir.ArrayType(_carrier(kind, lanes), len(firsts)))
                held.align = VECTOR_BYTES
            start = element_address(builder, *args[:2])
            span = builder.bitcast(held, start.type)
            for first in map(_I64, firsts):
                address = _vector_address(builder, kind, lanes, start, first)
                vector = _read(builder, address, lanes * _bytes(kind), constant)
                builder.store(vector, _vector_address(builder, kind, lanes, span, first))
            return span

        return pointer(pointer, types.int64, count, width), emit

    return load_span


def _store_span(typing: Any, pointer: Any, offset: Any, span: Any, count: Any, width: Any) -> Any:
    kind, lanes = pointer.dtype, width.literal_value

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        start = element_address(builder, *args[:2])
        for first in map(_I64, range(0, count.literal_value, lanes)):
            vector = builder.load(_vector_address(builder, kind, lanes, args[2], first))
            address = _vector_address(builder, kind, lanes, start, first)
            builder.store(vector, address, align=lanes * _bytes(kind))

    return (types.none(pointer, types.int64, span, count, width), emit) if span == pointer else None


def _syncthreads(typing: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        nothing = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.module.declare_intrinsic("llvm.nvvm.barrier0", fnty=nothing), [])

    return types.none(), emit


def _shuffle_xor(typing: Any, kind: Any, lane_mask: Any) -> Any:
    kind = types.unliteral(kind)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        outcome = ir.LiteralStructType([_I32, ir.IntType(1)])
        shuffle = builder.module.declare_intrinsic(
            "llvm.nvvm.shfl.sync.i32", fnty=ir.FunctionType(outcome, [_I32] * 5)
        )
        data = context.get_value_as_data(builder, kind, args[0])
        if _bytes(kind) < 4:
            words = builder.insert_value(ir.ArrayType(_I32, 1)(None), builder.zext(data, _I32), 0)
        else:
            words = _reinterpret(builder, data, ir.ArrayType(_I32, _bytes(kind) // 4))
        for at in range(words.type.count):
            word = builder.extract_value(words, at)
            operands = [_I32(_ALL_LANES), _I32(_BUTTERFLY), word, args[1], _I32(WARP - 1)]
            received = builder.extract_value(builder.call(shuffle, operands), 0)
            words = builder.insert_value(words, received, at)
        return context.get_data_as_value(builder, kind, _reinterpret(builder, words, data.type))

    return kind(kind, types.int32), emit


def _instruction(builder: ir.IRBuilder, text: str, kinds: str = "", *operands: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.asm(signature, text, ",".join([*kinds, "~{memory}"]), operands, side_effect=True)


def _copy_forms(asynchronous: bool) -> dict[str, Any]:
    """Before compute capability 8.0 a copy lands at once, which is among the times allowed."""

    def copy_async(
        typing: Any, shared: Any, offset: Any, source: Any, start: Any, count: Any
    ) -> Any:
        kind, lanes = source.dtype, count.literal_value
        size = lanes * _bytes(kind)

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
            target = _vector_address(builder, kind, lanes, *args[:2])
            origin = _vector_address(builder, kind, lanes, *args[2:4])
            if not asynchronous:
                builder.store(builder.load(origin, align=size), target, align=size)
                return
            # Only whole 16-byte copies can go past the first-level cache.
            text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size};"
            target = builder.ptrtoint(_in_space(builder, target, _SHARED), _I32)
            origin = builder.ptrtoint(_in_space(builder, origin, _GLOBAL), _I64)
            _instruction(builder, text, "rl", target, origin)

        return types.none(shared, types.int64, source, types.int64, count), emit

    def statement(text: str) -> Any:
        def definition(typing: Any, *literals: Any) -> Any:
            def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
                if asynchronous:
                    _instruction(builder, text.format(*(n.literal_value for n in literals)))

            return types.none(*literals), emit

        return definition

    return {
        "copy_async": copy_async,
        "commit_copies": statement("cp.async.commit_group;"),
        "wait_copies": statement("cp.async.wait_group {};"),
    }


def _pointer_into(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])

    return types.CPointer(array.dtype)(array, types.int64), emit


_FORMS = {
    "pointer.into": _pointer_into,
    "constant.pointer.load": _load_constant,
    "constant.load_vector": _vector_loader(constant=True),
    "load_vector": _vector_loader(constant=False),
    "store_vector": _store_vector,
    "constant.load_span": _span_loader(constant=True),
    "load_span": _span_loader(constant=False),
    "store_span": _store_span,
    "cuda.syncthreads": _syncthreads,
    "shuffle_xor": _shuffle_xor,
}
_BY_ASYNC = {choice: {**_FORMS, **_copy_forms(choice)} for choice in (False, True)}


def gpu_forms(cc: tuple[int, int]) -> dict[str, Any]:
    return _BY_ASYNC[cc >= (8, 0)]
