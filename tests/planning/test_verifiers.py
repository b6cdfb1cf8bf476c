"""The verifiers refuse broken IR, and `FUSEJIT_IR` shows the IR after each pass."""

import numpy as np
import pytest

from fusejit.graph.verifying import verify_program
from fusejit.ir.expr import BOOL, Apply, Select, const
from fusejit.ir.index import ONE, ZERO, Lookup, Var, as_index
from fusejit.ir.passes import InvalidIR
from fusejit.ir.program import Array, Block, Loop, Stage, Write, load
from fusejit.lower import pipeline
from fusejit.lower.kernel_ir import For, If, Let, Read, Storage, Store, loop_over, register
from fusejit.lower.verifying import KernelVerifier
from tests.planning.helpers import field, plan_of

F32, F64 = np.dtype("float32"), np.dtype("float64")
N = as_index(8)
i, j, t = Var("i", N), Var("j", N), Var("t", N)
A, ALIAS = (Array(name, F64, (N,), (ONE,), slot, memory=0) for slot, name in enumerate("ab"))
ELEMENT, HALF = load(A, [i.index]), const(0.5, F32)


def stage(value):
    return Stage("s", (i,), (value,))


COPY = stage(ELEMENT)
WRITE = Write(A, (i.index,), COPY)

BROKEN_PROGRAMS = {
    "stores a stage that is not defined": (WRITE, COPY),
    "loads a stage that is not defined": (COPY, Loop(t, (stage(load(COPY, [i.index])),))),
    "defined twice": (COPY, COPY),
    "outside any definition": (Loop(t, (COPY, WRITE)), stage(load(A, [t.index]))),
    "write to .* outside any definition": (COPY, Write(A, (j.index,), COPY)),
    "already in scope": (Loop(i, (COPY,)),),
    "counts two loops": (Loop(t, ()), Loop(t, ())),
    "add does not take float64, float32": (stage(Apply("add", (ELEMENT, HALF), F64)),),
    "marked bool, but gives float64": (stage(Apply("sqrt", (ELEMENT,), BOOL)),),
    "sides of float64 and float32": (stage(Select((i.index - 3,), ELEMENT, HALF)),),
    "does not fit the rank or": (stage(load(A, [i.index, ZERO])),),
    "no integer": (stage(load(A, [Lookup(ELEMENT, N).index])),),
    "stores float32 in float64": (Block((Write(A, (i.index,), stage(HALF)),)),),
    "which overlap": (Block((WRITE, Write(ALIAS, (i.index,), COPY))),),
}


@pytest.mark.parametrize("complaint", BROKEN_PROGRAMS)
def test_a_broken_program_is_refused(complaint):
    with pytest.raises(InvalidIR, match=complaint):
        verify_program(BROKEN_PROGRAMS[complaint])


MEMORY, HELD = Storage("a", F64, "array", array=A), register("held", F64)


def store(index, value=None):
    return Store((Read(MEMORY, as_index(index), ()),), (value or const(1, F64),))


OUTER, SPECIALISED = Let(j, t.index + 1), (Let(j, t.index), store(j))
TEST = (t.index - 3,)

BROKEN_KERNELS = {
    "undefined": ((store(j),), "outside any definition"),
    "defined too late": ((store(j), OUTER), "outside any definition"),
    "out of scope": ((If(TEST, (OUTER,)), store(j)), "outside any definition"),
    "defined twice": ((OUTER, *SPECIALISED), "two definitions"),
    "shadowed": ((OUTER, If(TEST, SPECIALISED), store(j)), "overwritten"),
    "shadowed by a loop": ((OUTER, loop_over(j, [store(j)]), store(j)), "overwritten"),
    "shadowed a trip earlier": (
        (OUTER, loop_over(i, [store(j), If(TEST, SPECIALISED)])),
        "overwritten",
    ),
    "register read too early": ((store(t, HELD), Store((HELD,), (const(1, F64),))), "before any"),
    "store of another type": ((store(t, HALF),), "differ in type"),
    "mixed operands": ((store(t, Apply("add", (const(1, F64), HALF), F64)),), "does not take"),
}


@pytest.mark.parametrize("case", BROKEN_KERNELS)
def test_a_broken_kernel_is_refused(case):
    body, complaint = BROKEN_KERNELS[case]
    with pytest.raises(InvalidIR, match=complaint):
        KernelVerifier([t])(body)


def test_only_the_use_of_an_overwritten_definition_is_refused():
    verify, copies = KernelVerifier([t]), (OUTER, If(TEST, SPECIALISED, (store(j),)))
    verify(copies)
    verify((OUTER, If(TEST, (OUTER, store(j))), store(j)))
    with pytest.raises(InvalidIR):
        verify((*copies, store(j)))


def halve(a):
    a *= 0.5


def test_the_pass_that_breaks_a_kernel_is_named(monkeypatch):
    def forget_loops(body):
        return tuple(inner for s in body for inner in (s.body if isinstance(s, For) else [s]))

    monkeypatch.setenv("FUSEJIT_IR", "verify")
    monkeypatch.setattr(pipeline, "settle_definitions", forget_loops)
    with pytest.raises(InvalidIR, match="after forget_loops"):
        plan_of(halve, field(50_000))


def test_each_pass_is_printed(monkeypatch, capsys):
    def smooth(u):
        for _ in range(9):
            u[1:-1] = (u[2:] + u[:-2]) * 0.5
        return u.sum()

    monkeypatch.setenv("FUSEJIT_IR", "print")
    plan_of(smooth, field(50))
    text = capsys.readouterr().err
    for expected in (
        "# program smooth as recorded\narray u: float64[50]",
        "# program smooth after gather_blocks",
        "add(u[i + 2], u[i])",
        "after place_barriers: no change",
        "after peel_borders",
    ):
        assert expected in text


def test_an_unknown_setting_names_the_known_ones(monkeypatch):
    monkeypatch.setenv("FUSEJIT_IR", "yes")
    with pytest.raises(ValueError, match="'print' or 'verify'"):
        plan_of(halve, field(51))
