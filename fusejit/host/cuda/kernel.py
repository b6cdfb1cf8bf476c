"""A nest of element loops as a CUDA kernel."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from fusejit.host import frame
from fusejit.host.cuda.nests import Nest
from fusejit.host.independence import base_of
from fusejit.host.llvm import BYTE, WORD
from fusejit.host.program import INT64, Address, Loop, Variable, definitions_in
from fusejit.host.threads import Trips, inputs_of
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cuda.assemble import tools_key
from fusejit.runtime.cuda.calls import outside_captures
from fusejit.runtime.cuda.device import Device, Function

_THREADS, _WARP = 128, 32
_MOST_BLOCKS = 65535
_GLOBAL = 1
_I32 = ir.IntType(32)


class NestKernel:
    """Its parameters are words: `inputs`, then for each of the nest's pointers the distance from
    its array to the device's copy, and last the address of a word that a failing trip sets.
    """

    def __init__(self, nest: Nest) -> None:
        self.nest, self.inputs = nest, inputs_of(nest.loop)
        self.input_words = sum(frame.exchange_bytes(v.dtype) for v in self.inputs) // frame.WORD
        self.words = self.input_words + len(nest.pointers) + 1
        self._functions: dict[Device, Function] = {}

    def extents(self, counts: Sequence[int]) -> tuple[int, ...]:
        """Of the grid and the block. Threads stride through their loops, so any are right."""
        *outer, last = (max(count, 1) for count in counts)
        threads = min(-(-last // _WARP) * _WARP, _THREADS)
        blocks = (-(-last // threads), *reversed(outer), 1, 1)[:3]
        return (*(min(count, _MOST_BLOCKS) for count in blocks), threads, 1, 1)

    def on(self, device: Device) -> Function:
        def build() -> bytes:
            from fusejit.codegen.cuda.compiler import build_cubin_around

            name, cubin = build_cubin_around(self._define, self.words, _THREADS)
            counters.compiles.add()
            return name.encode() + b"\n" + cubin

        def load(entry: bytes) -> Function:
            name, _, cubin = entry.partition(b"\n")
            return Function(device, cubin, name.decode(), 0)

        if device not in self._functions:
            key = f"nest {tools_key(device.cc)} {self._define(ir.Module()).module}"
            with outside_captures():
                self._functions[device] = compiled(key, build, load, where=device)
        return self._functions[device]

    def _define(self, module: ir.Module) -> ir.Function:
        return _Thread(module, self).function


class _Thread(Trips):
    """`trips(words)`: what one thread does."""

    on_gpu = True

    def __init__(self, module: ir.Module, kernel: NestKernel) -> None:
        nest = kernel.nest
        super().__init__(module, 1, nest.loop, {})
        builder, (words,) = self.builder, self.function.args
        self._definitions = definitions_in(nest.loop.body)
        self._shifts = {pointer: Variable(INT64) for pointer in nest.pointers}
        failed = Variable(INT64)
        self.exchange(words, 0, [*kernel.inputs, *self._shifts.values(), failed], loads=True)
        with builder.goto_block(self.failure):
            self.store(self.word(self.get(failed), 0), WORD(1), INT64)
            builder.ret(WORD(0))
        self._axes = list("xyz"[: len(nest.counts)])
        # Whether a loop around has proved dependent, so that one thread must run all within it.
        self._is_serial = ir.IntType(1)(0)
        self._spread(nest.loop, self.get(nest.counts[0]))
        builder.ret(WORD(0))

    def all_trips(self, loop: Loop, stop: ir.Value | None) -> None:
        if loop.sharing is None:
            return super().all_trips(loop, stop)
        is_dependent = self.builder.not_(self.get(loop.sharing.condition))
        self._is_serial = self.builder.or_(self._is_serial, is_dependent)
        return self._spread(loop, stop)

    def _spread(self, loop: Loop, stop: ir.Value) -> None:
        builder, axis, is_serial = self.builder, self._axes.pop(), self._is_serial
        width = self._register(f"ntid.{axis}")
        first = builder.mul(self._register(f"ctaid.{axis}"), width)
        first = builder.add(first, self._register(f"tid.{axis}"))
        threads = builder.mul(self._register(f"nctaid.{axis}"), width)
        is_idle = builder.and_(is_serial, builder.icmp_unsigned("!=", first, WORD(0)))
        stop = builder.select(is_idle, WORD(0), stop)
        self.loop(loop, first, stop, builder.select(is_serial, WORD(1), threads))

    def _register(self, name: str) -> ir.Value:
        module, symbol = self.function.module, f"llvm.nvvm.read.ptx.sreg.{name}"
        read = module.globals.get(symbol) or ir.Function(module, ir.FunctionType(_I32, []), symbol)
        return self.builder.zext(self.builder.call(read, []), WORD)

    def pointer(self, address: Address) -> ir.Value:
        builder, (base, _) = self.builder, base_of(address, self._definitions)
        on_device = builder.add(self.get(address.pointer), self.get(self._shifts[base]))  # type: ignore[index]
        in_global = builder.inttoptr(on_device, BYTE.as_pointer(_GLOBAL))
        return builder.addrspacecast(in_global, BYTE.as_pointer())
