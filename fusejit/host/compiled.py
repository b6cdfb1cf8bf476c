"""A compiled host program as a plain value, its loading, and the memory that a run of it needs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fusejit.host import frame
from fusejit.runtime import counters
from fusejit.runtime.cpu.plan import CpuPlan

_API = {
    frame.SAVE_THREAD: "PyEval_SaveThread",
    frame.RESTORE_THREAD: "PyEval_RestoreThread",
    frame.CALL_OBJECT: "PyObject_CallNoArgs",
    frame.RELEASE_OBJECT: "Py_DecRef",
}


class Compiled(NamedTuple):
    """`sources` has the Python of its exits and calls, by number."""

    code: bytes
    plans: tuple[CpuPlan, ...]
    sources: tuple[str, ...]
    shares_loops: bool


class Loaded:
    """`function` compiles one of the sources to a Python function, which takes a `Run`."""

    def __init__(self, compiled: Compiled, function: Callable[[str], Callable[[Run], Any]]) -> None:
        # Loading LLVM takes longer than a loop that is not worth compiling.
        from fusejit.codegen import machine

        self._code = machine.load(compiled.code)
        kind = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)
        self.native = kind(self._code.address("run"))
        self.executables: list[Any] = []
        if compiled.plans:
            from fusejit.runtime.cpu.executable import CpuExecutable

            self.executables += map(CpuExecutable, compiled.plans)
        self.shares_loops = compiled.shares_loops
        self.functions = _Functions(compiled.sources, function)

    def new_run(self, exchange_words: int, pools: int) -> Run:
        return Run(self, exchange_words, pools)


class _Functions(dict[int, Callable[..., Any]]):
    """Most exits are never taken, so each is compiled when it first is."""

    def __init__(
        self, sources: tuple[str, ...], function: Callable[[str], Callable[..., Any]]
    ) -> None:
        self._sources, self._function = sources, function

    def __missing__(self, number: int) -> Callable[..., Any]:
        return self.setdefault(number, self._function(self._sources[number]))


def _pool_of_all_threads() -> tuple[int, int]:
    from fusejit.runtime.cpu.pool import shared_pool
    from fusejit.runtime.cpu.sharing import thread_count

    if (threads := thread_count()) == 1:
        return 0, 1
    shared_pool().grow(threads)
    return shared_pool().address, threads


class Run:
    """The frame and the arrays of a program, for one thread at a time.

    `V` has the objects that its guards loaded, and `cells` the variables of the user's frame.
    """

    def __init__(self, loaded: Loaded, exchange_words: int, pools: int) -> None:
        self.V: tuple[Any, ...] = ()
        self.cells: tuple[Any, ...] = ()
        # What a call gave that native code could not take, and that cannot be asked for again.
        self.result: Any = None
        self.parameters = (ctypes.c_int64 * exchange_words)()
        self.words = words = (ctypes.c_int64 * (frame.EXCHANGE + exchange_words))()
        self._loaded, self._functions = loaded, loaded.functions
        self._addresses = ctypes.addressof(words), ctypes.addressof(self.parameters)
        self._arrays: dict[int, Any] = {}
        self._slots = (ctypes.c_int64 * (pools * frame.POOL_SLOTS))()
        self._plans = (ctypes.c_int64 * len(loaded.executables))(
            *(e.address for e in loaded.executables)
        )
        self._workspace = np.empty(
            max((e.workspace_bytes for e in loaded.executables), default=0), np.uint8
        )
        self.held_bytes = self._workspace.nbytes
        self._escaped: set[int] = set()
        for word, name in _API.items():
            words[word] = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
        words[frame.TRUE] = id(True)
        words[frame.SLOTS], words[frame.PLANS] = map(ctypes.addressof, (self._slots, self._plans))
        words[frame.WORKSPACE] = self._workspace.__array_interface__["data"][0]
        for executable in loaded.executables:
            words[frame.POOL] = executable.pool_address
            words[frame.RUN_PROGRAM] = executable.run_program_address
            executable.start_threads()
        if loaded.shares_loops:
            words[frame.POOL], words[frame.THREADS] = _pool_of_all_threads()

    def go(self, polls_exit: bool) -> tuple[Any, BaseException | None]:
        """Runs to an exit. Gives what its source does, and any exception to be raised there."""
        words = self.words
        words[frame.EXIT] = words[frame.WORK] = 0
        words[frame.POLLS_EXIT] = polls_exit
        try:
            self._loaded.native(*self._addresses, self._call)
            found, error = self._functions[words[frame.EXIT] - 1](self), None
        except BaseException as raised:
            # Ctrl-C can come at any moment, also halfway through an exit.
            if not words[frame.EXIT]:
                raise
            found, error = self._functions[words[frame.EXIT] - 1](self), raised
        counters.launches.add(words[frame.LAUNCHES])
        self.V = self.cells = ()
        while self._escaped:
            if not self._slots[slot := self._escaped.pop()]:
                self._drop(slot)
        return found, error

    def _call(self) -> Any:
        return self._functions[self.words[frame.CALL]](self)

    def put(self, slot: int, array: Any) -> bool:
        self._slots[slot] = 0
        self._drop(slot)
        self._arrays[slot] = array
        self._slots[slot] = id(array)
        self.held_bytes += array.nbytes
        return True

    def _drop(self, slot: int) -> None:
        if (array := self._arrays.pop(slot, None)) is not None:
            self.held_bytes -= array.nbytes

    def array(self, owner: int, escapes: bool) -> Any:
        """The array in slot `owner` or, if that is negative, in `V`.

        One that `escapes` to Python stays valid for as long as native code refers to its slot.
        """
        if owner < 0:
            return self.V[-1 - owner]
        if escapes:
            self._slots[owner] = 0
            self._escaped.add(owner)
        return self._arrays[owner]

    def fetched(self, array: Any) -> Any:
        """An array whose values Python is about to read."""
        return array

    def view(
        self, owner: Any, address: int, dtype: Any, shape: Any, strides: Any, writeable: bool
    ) -> Any:
        base = owner.base if type(owner.base) is np.ndarray else owner
        if not all(shape):
            made = np.empty(shape, dtype)
        elif base.flags.forc:
            made = np.ndarray(
                shape, dtype, base, address - base.__array_interface__["data"][0], strides
            )
        else:
            interface = {
                "version": 3,
                "data": (address, False),
                "shape": shape,
                "strides": strides,
                "typestr": dtype.str,
            }
            made = np.asarray(SimpleNamespace(__array_interface__=interface, base=owner))
        if not writeable:
            made.flags.writeable = False
        return made

    count_library_call = staticmethod(counters.count_library_call)
