"""Each reason for not using a GPU is named, given a pretend driver."""

from types import SimpleNamespace

import pytest
from cuda.bindings import driver

from fusejit.runtime.cuda import probe


def pretend_driver(status=0, devices=1, version=99000, cc=(9, 0)):
    def put(pointer, value):
        pointer._obj.value = value
        return 0

    attribute = driver.CUdevice_attribute
    parts = {
        attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR.value: cc[0],
        attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR.value: cc[1],
    }
    return SimpleNamespace(
        cuInit=lambda flags: status,
        cuGetErrorName=lambda code, name: put(name, driver.CUresult(code).name.encode()),
        cuDeviceGetCount=lambda count: put(count, devices),
        cuDriverGetVersion=lambda number: put(number, version),
        cuDeviceGetAttribute=lambda value, which, device: put(value, parts[which]),
    )


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({}, None),
        ({"status": 100}, "the NVIDIA driver answers CUDA_ERROR_NO_DEVICE"),
        ({"devices": 0}, "sees no GPU"),
        ({"version": 11080}, "driver is for CUDA 11"),
        ({"cc": (3, 5)}, "does not support compute capability 3.5"),
    ],
)
def test_obstacles(state, reason, monkeypatch):
    monkeypatch.setattr(probe, "_driver", lambda: pretend_driver(**state))
    found = probe.gpu_obstacle.__wrapped__()
    assert found is None if reason is None else reason in found
