"""The opaque zero lowers a heavily unrolled loop's use of registers."""

import numpy as np

import fusejit
from fusejit.runtime.cuda.assemble import resources
from fusejit.testing import assert_matches_numpy


def multiply_add(a, b):
    return a * b + 1


def unrolled_rows(count):
    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes
        ib, rows = out.split(i, count)
        steps, jt = out.split(j, 128)
        out.reorder(ib, jt, steps, rows)
        out.bind({ib: "blockIdx.x", jt: "threadIdx.x"})
        out.unroll(rows)

    return schedule


def kernel_for(count):
    fused = fusejit.fuse(multiply_add, backend="cuda", strict=True, schedule=unrolled_rows(count))
    return fused.explain(*map(np.copy, np.zeros((2, 512, 512), np.float32))).kernels[0]


def test_pinned_addresses_take_fewer_registers(monkeypatch):
    pinned = kernel_for(32)
    monkeypatch.setattr("fusejit.lower.pipeline.pin_addresses", lambda body: body)
    hoisted = kernel_for(32)
    assert "opaque_zero()" in pinned.source
    assert resources(pinned._code).registers < 0.75 * resources(hoisted._code).registers


def test_a_few_rows_are_left_to_the_compiler():
    assert "opaque_zero" not in kernel_for(4).source


def test_values(backend):
    a, b = np.random.default_rng(0).random((2, 37, 150))
    assert_matches_numpy(
        multiply_add, a, b, backend=backend, strict=True, schedule=unrolled_rows(32)
    )
