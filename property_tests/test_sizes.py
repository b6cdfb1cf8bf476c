"""Wherever its guards pass, a plan that was made for other sizes is the one that planning makes."""

from hypothesis import given
from hypothesis import strategies as st

from fusejit.compile import plan_program
from fusejit.graph.structure import Structure
from fusejit.graph.symbols import with_symbols
from fusejit.ir.guarded import Derivation
from fusejit.ir.ranges import LEAST_SIZE
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.steps import kernels
from fusejit.testing import programs
from fusejit.testing.choices import independent
from fusejit.testing.recording import record_segments
from property_tests.settings import seeded

SHAPES = [(41, 53), (130, 23), (12, 300), (4100,), (11, 18, 36), (40, 45, 3)]
CHANGES = st.lists(st.sampled_from([-20, -3, -2, -1, 0, 1, 2, 3, 8, 90, 5000]), min_size=8)


def planned(program, symbolic=None):
    """The plan, with each kernel's source in place of its machine code."""
    launches = plan_program(program, "cpu", symbolic=symbolic).launches
    return encode(launches, {kernel: kernel.source for kernel, _ in kernels(launches.steps)})


@seeded(25, thorough=300)
@given(independent(programs(SHAPES)), CHANGES)
def test_a_plan_is_the_same_however_it_is_found(drawn, changes):
    for program in record_segments(drawn.function, drawn.args):
        structure = Structure(with_symbols(program))
        derivation = Derivation(structure.sizes)
        template = derivation.close(planned(program, structure.program_with(derivation.inputs)))
        assert template.result_for(structure.sizes) == planned(program)
        for start in range(3):
            others = [
                max(size + changes[(start + at * start) % len(changes)], LEAST_SIZE)
                for at, size in enumerate(structure.sizes)
            ]
            if others != structure.sizes and (plan := template.result_for(others)):
                assert plan == planned(program, structure.program_with(others))
