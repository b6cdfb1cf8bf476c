"""Any program under any legal schedule gives NumPy's answer."""

import pytest
from hypothesis import given

import fusejit
from property_tests.pairs import CPU_KERNELS_ON_CHECKER, check, scheduled_programs
from property_tests.settings import seeded


@seeded(400)
@given(scheduled_programs())
def test_on_the_checker(pair):
    check(pair, "checker")


@seeded(120)
@given(scheduled_programs())
def test_cpu_kernels_on_the_checker(pair):
    check(pair, CPU_KERNELS_ON_CHECKER)


@seeded(20, thorough=50)
@given(scheduled_programs())
def test_on_the_simulator(pair):
    check(pair, "simulator")


@seeded(20)
@given(scheduled_programs())
def test_on_the_cpu(pair):
    check(pair, "cpu")


@pytest.mark.gpu
@seeded(150)
@given(scheduled_programs())
def test_on_the_gpu(pair):
    check(pair, "cuda")


@seeded(4, thorough=12)
@given(scheduled_programs())
def test_kernels_compile_to_ptx(pair):
    program, schedule = pair
    plan = fusejit.fuse(program.function, backend="cuda", schedule=schedule).explain(*program.args)
    for kernel in plan.kernels:
        assert ".entry" in kernel.ptx()
