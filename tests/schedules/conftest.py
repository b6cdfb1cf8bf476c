import pytest

from tests.schedules.harness import check_values, kernels


@pytest.fixture
def check(backend):
    """Checks values and each named buffer's shape, and returns the kernels.

    The checker's kernels are those of the GPU, so its run also compiles them to PTX.
    """

    def run(function, schedule, *inputs, rtol=0, **shapes):
        check_values(function, schedule, *inputs, backend=backend, rtol=rtol)
        made = kernels(function, schedule, *inputs, backend=backend)
        found = {name: buffer.shape for kernel in made for name, buffer in kernel.buffers.items()}
        assert {name: found.get(name) for name in shapes} == shapes
        if backend == "checker":
            assert all(".entry" in kernel.ptx() for kernel in made)
        return made

    return run
