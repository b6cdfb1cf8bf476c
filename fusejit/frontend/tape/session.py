"""One recording: operations go on its tape, and run when somebody needs a value."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any

from fusejit.errors import NotFusible
from fusejit.frontend.code.liveness import unbind_dead_variables
from fusejit.frontend.current import THREAD as THREAD
from fusejit.frontend.tape.copies import MAX_COPIED_BYTES, Copies
from fusejit.frontend.tape.dry_run import DryRun
from fusejit.frontend.tape.forms import Form, dense
from fusejit.frontend.tape.memory import HOST, Loan
from fusejit.frontend.tape.operations import COPY, Operation
from fusejit.frontend.tape.ops import Buffer, Op, Operand, View
from fusejit.frontend.tape.options import LibraryCall, Options
from fusejit.frontend.tape.pending import MAX_PENDING, Pending
from fusejit.frontend.tape.registry import Registry, is_addressable, is_exposed, share
from fusejit.frontend.tape.room import LEAST_DOUBTFUL_ELEMENTS, expects_shortage, shortage
from fusejit.frontend.tape.segment import Segment
from fusejit.frontend.tape.transcript import Transcript
from fusejit.frontend.tape.zeros import allocate_sparse_zeros
from fusejit.ir.line import Line

# Recording loses to NumPy on operations smaller than this, unless they are rolled.
_BREAK_EVEN_ELEMENTS = 8192
# How many unrolled operations and library calls are watched before that is judged.
_TRIAL = 400
# Even a call that could be replayed must not be slow the first time. Its operations, trips and
# calls are its steps. It is judged at intervals of so many steps, by the elements for each step.
_LONG_TRIAL, _ELEMENTS_TO_HIDE_A_STEP = 4000, 20_000
_STEPS_OF_A_LIBRARY_CALL = 15
# It is judged sooner if so many of its operations differ, since those will not be rolled.
_SHORT_TRIAL, _MOST_ROLLED_KINDS = 1000, 150
# After this many operations in a row on single elements, NumPy does the next ones directly.
MAX_STREAK = 100


class Holder:
    """Base of the recording arrays. While one lives, its buffer is wanted."""

    __slots__ = ()
    _view: View | None


class Session:
    # Whether it has `assumed_within`, which leaves a check of indices to compiled code.
    checks_indices_later = False

    def __init__(self, name: str, options: Options, entry: CodeType | None, package: str) -> None:
        self.options, self.memory = options, options.memory
        self.is_strict = options.strict
        # The fused function's code, and the package whose code counts as the user's.
        self.entry, self.package = entry, package
        # The identity of the frame that calls the function.
        self.outermost_frame = 0
        # Where the user's code last called NumPy, and the identities of that call's literals.
        self.line: Line | None = None
        self.literals: frozenset[int] = frozenset()
        self.pending = Pending(name, self.memory)
        self.registry = Registry(self.memory)
        self.dry_run = DryRun() if options.explain else None
        # It is dropped as soon as the call does something that a replay could not repeat.
        self.transcript: Transcript | None = None
        # What the hooks know of Python's objects, if the function runs with hooks.
        self.heap: Any = None
        self.library_calls: dict[LibraryCall, None] = {}
        # Threads that the function starts may flush.
        self.lock = threading.RLock()
        # Operations on single elements since the last on an array.
        self.streak = 0
        # Counts the chances that Python has had to write storage behind the tape's back.
        self.exposures = 0
        # Whether the operations on the tape are the ones that the plain function would do.
        self.follows_numpy = True
        # The trips and calls that the function's own Python has made.
        self.steps = 0
        self.gave_up = self.failed = self.finished = False
        # Real arrays that were there before the call, and their views once they have been used.
        self.given: dict[int, tuple[Any, str]] = {}
        self._given_views: dict[int, View] = {}
        self.selections: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # Where costly work was done under a mask that is seldom true.
        self.rare_lines: set[Line | None] = set()
        self._copies = Copies()
        self._calls = self._elements = self._library_steps = 0
        self._next_judgement = _SHORT_TRIAL

    def add(self, operation: Operation, target: View, operands: Sequence[Operand]) -> None:
        """Record an operation. Recording arrays must hold its buffers, in case it flushes."""
        if not target.form.size:
            return
        for operand in operands:
            if type(operand) is View and not operand.buffer.ordinary:
                return self._add_carefully(operation, target, operands)
        if not target.buffer.ordinary:
            return self._add_carefully(operation, target, operands)
        return self._append(operation, target, operands)

    def _append(self, operation: Operation, target: View, operands: Sequence[Operand]) -> None:
        buffer, pending = target.buffer, self.pending
        with self.lock:
            pending.ops.append(Op(operation, self.line, target, operands))
            buffer.written = now = pending.flushed + len(pending.ops)
            if buffer.born or buffer.settled:
                buffer.known = None
                for peer in buffer.peers:
                    peer.written = now
            else:
                buffer.born = now
            if self.memory.is_lazy:
                buffer.is_remote |= any(type(o) is View and o.buffer.is_remote for o in operands)
            else:
                self.streak = 0 if target.form.shape else self.streak + 1
            if len(pending.ops) >= MAX_PENDING:
                self._unbind_dead_variables()
                self._allocate_sparse_zeros()
                self._run(pending.take_some())

    def _add_carefully(self, operation: Operation, target: View, args: Sequence[Operand]) -> None:
        """Record an operation on memory that kernels cannot address, or that plain NumPy can."""
        views = [view for view in args if isinstance(view, View)]
        is_urgent = is_exposed(target.buffer) or any(
            is_exposed(view.buffer)
            and (
                view.buffer.is_lazy or view.form.size * view.form.dtype.itemsize > MAX_COPIED_BYTES
            )
            for view in views
        )
        operands = [
            self._copies.snapshot(view, self.observe(view), self.line, self.flush)
            if isinstance(view, View)
            and (not is_addressable(view) or (is_exposed(view.buffer) and not is_urgent))
            else view
            for view in args
        ]
        if is_addressable(target):
            self._append(operation, target, operands)
            if is_urgent:
                self.transcript = None
                self.catch_up()
            return
        staged = Buffer(dense(target.form.shape, target.form.dtype.newbyteorder("="))).whole
        staged.buffer.is_pinned = True
        self._append(operation, staged, operands)
        self.catch_up()
        target.buffer.settled = True
        COPY.evaluate(self.expose(target), self.memory.readable(staged.array(self.memory)))

    def check_room(self, form: Form) -> None:
        """Before recording a huge array. One that is only a temporary may be fused away."""
        if self.heap is None or self.memory.is_lazy or not (error := shortage(form)):
            return
        if expects_shortage(self.outermost_frame):
            raise error
        # Should the array be wanted after all, the flush will fail, and must lose nothing earlier.
        ops = self.pending.ops
        is_first = all(op.target.form.size <= LEAST_DOUBTFUL_ELEMENTS for op in ops)
        if is_first and (self.heap.overlay or any(op.target.buffer.settled for op in ops)):
            self.heap.settle("it may run out of memory")

    def constant(self, array: Any) -> View:
        return self._copies.constant(array, self.line, self.flush)

    def view_of_given(self, array: Any, name: str = "") -> View:
        """The view that an array from before the call is, or one from another recording."""
        if id(array) not in self._given_views:
            _, name = self.given.setdefault(id(array), (array, name))
            # Registering the base first lets a view of it be an index map.
            base = getattr(array, "base", None)
            if base is not None and id(base) in self.given:
                self.view_of_given(base)
            view, is_new = self.registry.view_of(self._private(array))
            if is_new:
                view.buffer.given, view.buffer.name = True, name
            self._given_views[id(array)] = view
        return self._given_views[id(array)]

    def forget_given(self) -> None:
        """Let go of true arrays. The registry finds the buffer of one that is met again."""
        self.given.clear()
        self._given_views.clear()

    def publish(self, view: View) -> None:
        """Note that a true array on a view's storage has been given out, and may come back."""
        buffer = view.buffer
        buffer.known = None
        if buffer.is_lazy:
            buffer.given = True
        elif not buffer.address:
            buffer.stored(self.memory)
            self.registry.register(buffer)

    def view_of_plain(self, array: Any) -> View:
        """The view that an array is, which the function can also reach without the recorder."""
        self.transcript = None
        self.memory.writable(root := self.memory.root(array))
        is_given = id(root) in self.given
        view = self.view_of_given(array) if is_given else self.registry.view_of(array)[0]
        if not is_exposed(view.buffer):
            share(view.buffer)
            if self.pending.is_waiting(view.buffer):
                self.catch_up()
        return view

    def _private(self, array: Any) -> Any:
        """Under `explain`, a copy stands in for each of the user's arrays."""
        if self.dry_run and not self.registry.overlapping(array):
            return self.dry_run.stand_in(array)
        return array

    def flush(self, returned: Iterable[View] = ()) -> None:
        """Hand over all pending work."""
        with self.lock:
            if self.pending.ops:
                self._unbind_dead_variables()
                self._allocate_sparse_zeros()
                self._run(self.pending.take(len(self.pending.ops), returned))

    def _allocate_sparse_zeros(self) -> None:
        if self.memory is HOST:
            allocate_sparse_zeros(self.pending)

    def _unbind_dead_variables(self) -> None:
        if THREAD.session is self:
            unbind_dead_variables(self.outermost_frame, _is_pending)

    def catch_up(self) -> None:
        """Make all storage current."""
        self.flush()
        if self.dry_run:
            self.dry_run.catch_up()

    def leave_elements_to_numpy(self) -> None:
        """Make all storage current, without compiling the element accesses that end the tape."""
        with self.lock:
            self.transcript = None
            ops = self.pending.ops
            count = len(ops)
            while count and _is_scalar(ops[count - 1]):
                count -= 1
            if count:
                self._allocate_sparse_zeros()
                self._run(self.pending.take(count))
            if self.dry_run:
                self.dry_run.catch_up()
            if ops:
                self._run(self.pending.take(len(ops)), by_numpy=True)

    def _run(self, segment: Segment, by_numpy: bool = False) -> None:
        self._copies.clear()
        if not segment.key.written:
            return
        outer, THREAD.session = THREAD.session, None
        try:
            if by_numpy:
                segment.evaluate()
            else:
                self.options.run(segment)
        except BaseException:
            self.failed = True
            raise
        finally:
            THREAD.session = outer
        if self.dry_run and not by_numpy:
            self.dry_run.defer(segment)
        if self.transcript is not None:
            self.transcript.add_launch(segment)
        self.count_work(segment.statements, segment.elements)

    def count_work(self, calls: int, elements: int) -> None:
        """Note work that was dispatched call by call, and give up if it is all too small."""
        self._calls += calls
        self._elements += elements
        is_small = self._calls > _TRIAL and self._elements < self._calls * _BREAK_EVEN_ELEMENTS
        if is_small and self.options.may_give_up and self.transcript is None:
            self.gave_up = True
        self.gave_up |= self.options.has_lost()

    def count_step(self) -> None:
        """Note a trip or a call, and give up if hooks and recording take long beside the work."""
        self.steps += 1
        pending = self.pending
        recorded = self.steps + self._library_steps + pending.now
        if recorded < self._next_judgement or not self.options.may_give_up:
            return
        is_early = recorded < _LONG_TRIAL
        self._next_judgement = _LONG_TRIAL + recorded * (not is_early)
        if not is_early or pending.kinds > _MOST_ROLLED_KINDS:
            self.gave_up |= self._elements + pending.elements < recorded * _ELEMENTS_TO_HIDE_A_STEP

    def observe(self, view: View) -> Any:
        """The current contents of a view, to be read at once and not kept."""
        self.transcript = None
        if self.pending.is_waiting(view.buffer):
            self.flush()
        if self.dry_run:
            self.dry_run.catch_up()
        return self.memory.readable(self.storage_of(view))

    def assumes(self, holds: Any) -> bool:
        """Whether a recorded scalar is true, where NumPy would raise an error if it were not."""
        return bool(holds)

    def expose(self, view: View) -> Any:
        """The array behind a view, with nothing pending, to be used at once and not kept."""
        self.transcript = None
        self.catch_up()
        self.exposures += 1
        view.buffer.known = None
        return self.memory.writable(self.storage_of(view))

    def storage_of(self, view: View) -> Any:
        """The array behind a view. One that is lazy only for its size is computed now."""
        if self.memory.is_lazy and not view.buffer.is_remote:
            buffer = view.housed().buffer
            promise = buffer.stored(self.memory)
            if buffer.is_lazy and not buffer.is_remote:
                buffer.storage, buffer.address = self.memory.computed(promise), 0
        return view.array(self.memory)

    def lend(self, view: View) -> Any:
        """The array behind a view, for code that may keep it. It is exposed while it is kept."""
        array, buffer = self.expose(view), view.buffer
        if buffer.is_lazy:
            return array
        if not buffer.address:
            self.registry.register(buffer)
        loan = Loan(array, buffer.address + view.offset, view.form)
        for member in (buffer, *buffer.peers):
            is_exposed(member)  # Drops the loans that have ended.
            member.loans, member.ordinary = (*member.loans, weakref.ref(loan)), False
        return loan.array()

    def note_library_call(self, name: str, reason: str, elements: int = 0) -> None:
        call = LibraryCall(name, self.line, reason, elements)
        if self.is_strict:
            raise NotFusible(
                f"{call}. Move it out of the fused function, or drop strict=True to run it "
                "between kernels."
            )
        self.transcript = None
        self.library_calls[call] = None
        self._library_steps += _STEPS_OF_A_LIBRARY_CALL
        if self.options.on_library_call:
            self.options.on_library_call(call)

    def close(self) -> None:
        self.finished = True
        self.transcript = None
        self.registry.release()
        for table in (self.given, self._given_views, self._copies, self.pending.ops):
            table.clear()
        self.pending.originals.clear()


def _is_pending(value: Any) -> bool:
    """An array that has storage stays, as in NumPy: C code may have been given its address."""
    return issubclass(type(value), Holder) and not (value._view and value._view.buffer.address)


def _is_scalar(op: Op) -> bool:
    return not any(view.form.shape for view in (op.target, *op.operands) if isinstance(view, View))
