"""The emulated GPU finds the faults that it is there to find, in PTX written by hand."""

import ctypes

import numpy as np
import pytest
from cuda.bindings import driver

from fusejit.errors import FusejitError
from fusejit.runtime.cuda.calls import checked
from fusejit.runtime.cuda.device import device
from tests.gpu.devices import GpuArray, address_of, new_stream, on_host

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("emulator")]

# Thread `t` starts with its number in %t, and the address of element `t` in %own.
PTX = """
.version 8.0
.target sm_75
.address_size 64
.visible .entry k(.param .u64 data) {
    .reg .pred %p; .reg .b32 %t, %v; .reg .b64 %own;
    .shared .align 4 .b8 cell[4];
    ld.param.u64 %own, [data];
    mov.u32 %t, %tid.x;
    mad.wide.u32 %own, %t, 4, %own;
    BODY
    ret;
}
"""


def launch(body, array, stream=0):
    with device(0):
        module = checked(driver.cuModuleLoadData(PTX.replace("BODY", body).encode()))
        function = checked(driver.cuModuleGetFunction(module, b"k"))
        arguments = ((address_of(array),), (ctypes.c_void_p,))
        checked(driver.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, arguments, 0))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("st.global.u32 [%own+4], %t;", "at offset 128 of an allocation of 128"),
        ("ld.global.u32 %v, [%own+2];", "misaligned"),
        ("st.shared.u32 [cell], %t;", "a race"),
        ("ld.shared.u32 %v, [cell+4];", "outside every declared array"),
        ("ld.global.nc.u32 %v, [%own]; st.global.u32 [%own], %t;", "read-only cache"),
        ("setp.eq.u32 %p, %t, 3; @%p bar.sync 0; @!%p bar.sync 0;", "different barriers"),
        ("setp.eq.u32 %p, %t, 3; @%p shfl.sync.bfly.b32 %v, %t, 1, 31, -1;", "a shuffle"),
        ("atom.global.add.u32 %v, [%own], 1;", "unknown"),
    ],
)
def test_faults_are_trapped(body, fault, capfd):
    array = GpuArray(np.zeros(32, np.uint32))
    with pytest.raises(FusejitError):
        launch(body, array)
        on_host(array)
    assert fault in capfd.readouterr().err


def test_work_is_not_done_until_its_stream_is_waited_for():
    array, stream = GpuArray(np.zeros(32, np.uint32)), new_stream()
    assert not on_host(array).any()
    launch("st.global.u32 [%own], %t;", array, stream)
    assert not on_host(array).any()
    np.testing.assert_array_equal(on_host(array, stream), np.arange(32))
