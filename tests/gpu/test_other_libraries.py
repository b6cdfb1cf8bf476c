"""Arrays of CuPy, PyTorch, JAX and DLPack: imitations of them, and the real ones if installed."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fusejit
from fusejit.frontend.numpy.dispatch import HANDLERS
from fusejit.runtime.cuda import dlpack
from fusejit.runtime.cuda.device import Device, device
from tests.gpu.devices import GpuArray, address_of, new_stream, on_host
from tests.gpu.test_device_arrays import X, fuse, relax, smooth

pytestmark = pytest.mark.gpu

Z = (X + 1j * X[::-1]).astype(np.complex64)


def adopt(kind, array):
    if isinstance(array, np.ndarray):
        return kind(array)
    result = object.__new__(kind)
    result.interface, result.owner = array.__cuda_array_interface__, array
    return result


@pytest.fixture
def cupy(monkeypatch):
    """The few parts of CuPy that fusejit calls."""
    kind = type("ndarray", (GpuArray,), {"__module__": "cupy"})
    cuda = SimpleNamespace(get_current_stream=object)
    library = SimpleNamespace(ndarray=kind, cuda=cuda, asarray=lambda array: adopt(kind, array))
    monkeypatch.setitem(sys.modules, "cupy", library)
    return library


class Tensor(GpuArray):
    __module__ = "torch"
    device, layout, is_cuda, is_nested = "cuda:0", "strided", True, False
    requires_grad = conjugated = False

    @property
    def __cuda_array_interface__(self):
        if self.requires_grad:
            raise RuntimeError("the interface refuses a tensor that requires gradients")
        return self.interface | {"stream": None}

    def but(self, **attributes):
        tensor = object.__new__(Tensor)
        vars(tensor).update(vars(self), **attributes)
        return tensor

    def detach(self):
        return self.but(requires_grad=False)

    def is_conj(self):
        return self.conjugated

    def is_neg(self):
        return False

    def resolve_conj(self):
        return Tensor(on_host(self).conj())

    def resolve_neg(self):
        return self


@pytest.fixture
def torch(monkeypatch):
    """The few parts of PyTorch that fusejit calls."""

    def as_tensor(array, device):
        tensor = adopt(Tensor, array)
        assert min(tensor.interface["strides"] or [0]) >= 0
        return tensor

    stream = SimpleNamespace(cuda_stream=0)
    library = SimpleNamespace(as_tensor=as_tensor, strided="strided", is_grad_enabled=lambda: True)
    library.cuda = SimpleNamespace(current_stream=lambda device: stream, stream=stream)
    monkeypatch.setitem(sys.modules, "torch", library)
    return library


def test_results_are_cupys(cupy):
    result = fuse(smooth)(cupy.ndarray(X, stream=(stream := new_stream())))
    assert type(result) is cupy.ndarray
    np.testing.assert_array_equal(on_host(result, stream), smooth(X))


def test_results_are_tensors_on_the_current_stream(torch):
    stream = torch.cuda.stream.cuda_stream = new_stream()
    result = fuse(smooth)(Tensor(X, stream=stream))
    assert type(result) is Tensor
    np.testing.assert_array_equal(on_host(result, stream), smooth(X))


def test_a_reversed_tensor_is_a_copy(torch):
    np.testing.assert_array_equal(on_host(fuse(lambda x: x[::-1])(Tensor(X))), X[::-1])


def test_a_lazy_conjugate_has_its_own_values_and_cannot_go_stale(torch):
    def write_then_read(z, conjugate):
        z *= 2
        return conjugate + 0

    z, fused = Tensor(Z), fuse(lambda a, b: a - b, strict=True)
    for _ in range(2):
        np.testing.assert_array_equal(on_host(fused(z, z.but(conjugated=True))), Z - Z.conj())
    with pytest.raises(ValueError, match="read-only"):
        fuse(write_then_read)(z, z.but(conjugated=True))


def test_a_tensor_that_requires_gradients_matters_only_if_it_is_used(torch):
    model = SimpleNamespace(u=Tensor(X), weight=Tensor(X).but(requires_grad=True))
    result = fuse(lambda model: smooth(model.u), strict=True)(model)
    np.testing.assert_array_equal(on_host(result), smooth(X))
    with pytest.raises(TypeError, match="requires gradients"):
        fuse(lambda model: smooth(model.u) * model.weight)(model)
    with pytest.raises(fusejit.NotFusible, match="requires gradients"):
        fuse(smooth, strict=True)(model.weight)
    torch.is_grad_enabled = lambda: False
    np.testing.assert_array_equal(on_host(fuse(smooth, strict=True)(model.weight)), smooth(X))


class Capsules:
    """An array that has only DLPack, from before version 1. Its values come on its own stream."""

    def __init__(self, values, key=...):
        self.stream = new_stream()
        self.array = GpuArray(values, stream=self.stream)[key]

    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, stream):
        with device(0):
            device(0).order(self.stream, stream)
        return dlpack.capsule_of(self.array.interface, 0, self)


def test_arrays_that_have_only_dlpack():
    def both(x):
        x += 1
        return smooth(x)

    fused = fuse(both, strict=True)
    for _ in range(2):
        x = Capsules(X, slice(2, None, 3))
        result = fused(x)
        np.testing.assert_array_equal(on_host(x.array), X[2::3] + 1)
        np.testing.assert_array_equal(on_host(result), smooth(X[2::3] + 1))


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="it makes no versioned capsules")
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f8", "c8"])
def test_capsules_are_read_as_numpy_writes_them(dtype):
    x = np.zeros((4, 6), dtype)[1:, ::2]
    x.flags.writeable = False
    array = SimpleNamespace(__dlpack__=lambda stream, **more: x.__dlpack__(**more))
    found, _ = dlpack.borrow(array)
    assert (np.dtype(found["typestr"]), found["data"]) == (x.dtype, (x.ctypes.data, True))
    assert (*found["shape"], *found["strides"]) == x.shape + x.strides


def test_a_result_waits_for_whoever_takes_it_through_dlpack():
    from cuda.core.utils import StridedMemoryView

    result, consumer = fuse(smooth)(GpuArray(X, stream=new_stream())), new_stream()
    view = StridedMemoryView.from_dlpack(result, consumer)
    assert (view.ptr, view.shape, view.dtype) == (address_of(result), (38,), np.float32)
    assert (view.is_device_accessible, view.device_id) == (True, 0)
    np.testing.assert_array_equal(on_host(result, consumer), smooth(X))


class JaxArray(Capsules):
    __module__, device = "jaxlib._jax", "cuda:0"

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=self._from_dlpack)

    def _from_dlpack(self, array):
        interface, _ = dlpack.borrow(array)
        assert interface["strides"] in (None, [4]), "XLA takes only its own layout"
        return JaxArray(on_host(array))


def test_jax_arrays_are_immutable(monkeypatch):
    def double(x):
        x *= 2

    jax = SimpleNamespace(device_put=lambda values, device: JaxArray(values))
    monkeypatch.setitem(sys.modules, "jax", jax)
    x = JaxArray(X)
    whole, part = fuse(lambda x: (smooth(x), x[1::2]), strict=True)(x)
    np.testing.assert_array_equal(on_host(whole.array), smooth(X))
    np.testing.assert_array_equal(on_host(part.array), X[1::2])
    with pytest.raises(ValueError, match="read-only"):
        fuse(double)(x)
    np.testing.assert_array_equal(on_host(x.array), X)


def spectrum(x):
    power = np.fft.rfft(x * 2, axis=0).real + 1
    return power / np.dot(power, power)


def test_library_calls_on_cupy_arrays_go_to_cupy(cupy, monkeypatch):
    kind = cupy.ndarray
    cupy.fft = SimpleNamespace(rfft=lambda x, axis: kind(np.fft.rfft(on_host(x))))
    # As for a product that is left to the library.
    monkeypatch.delitem(HANDLERS, np.dot)
    cupy.dot = lambda a, b: kind(on_host(a) @ on_host(b))
    x, fetched = kind(X), []
    download = Device.download
    monkeypatch.setattr(Device, "download", lambda *a: (fetched.append(a[3]), download(*a)))
    np.testing.assert_array_equal(on_host(fuse(spectrum)(x)), spectrum(X))
    assert not fetched


def torch_with_cuda():
    torch = pytest.importorskip("torch")
    if not torch.version.cuda:
        pytest.skip("this PyTorch is built for the CPU only")
    return torch


def real_library(name):
    """How to copy to the GPU and back, and a context that changes the current stream."""
    if name == "numba":
        from numba import cuda

        stream = cuda.stream()
        return (
            lambda x: cuda.to_device(x, stream),
            lambda x: x.copy_to_host(),
            stream.auto_synchronize(),
        )
    module = pytest.importorskip(name) if name == "cupy" else torch_with_cuda()
    if name == "cupy":
        return module.asarray, module.asnumpy, module.cuda.Stream(non_blocking=True)
    side = module.cuda.stream(module.cuda.Stream())
    return lambda x: module.tensor(x, device="cuda"), lambda x: x.cpu().numpy(), side


@pytest.mark.parametrize("library", ["cupy", "torch", "numba"])
def test_real_device_arrays(library):
    to_device, to_host, stream = real_library(library)
    u = np.zeros(40)
    u[0] = 9
    with stream:
        x, state, fused = to_device(X), to_device(u), fuse(smooth, strict=True)
        results = [fused(x) for _ in range(3)]
        assert fuse(relax, strict=True)(state) is state
        transformed = fuse(spectrum)(x)
    pytest.importorskip("numba.cuda").synchronize()
    assert {type(result) for result in results} == {type(x)}
    np.testing.assert_array_equal([to_host(result) for result in results], [smooth(X)] * 3)
    np.testing.assert_array_equal(to_host(state), relax(u))
    np.testing.assert_allclose(to_host(transformed), spectrum(X), atol=1e-6)


def test_real_tensors_that_are_lazy_or_require_gradients():
    torch = torch_with_cuda()
    z, fused = torch.tensor(Z, device="cuda"), fuse(lambda a, b: a - b, strict=True)
    np.testing.assert_array_equal(fused(z, z.conj()).cpu(), Z - Z.conj())
    np.testing.assert_array_equal(fused(z.imag, z.conj().imag).cpu(), 2 * Z.imag)
    with torch.no_grad():
        np.testing.assert_array_equal(fused(z.clone().requires_grad_(), z).cpu(), 0 * Z)


def test_real_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(X)
    if x.device.platform != "gpu":
        pytest.skip("this JAX is for CPUs")
    whole, part = fuse(lambda x: (smooth(x), x[1::2]), strict=True)(x)
    assert isinstance(whole, jax.Array) and isinstance(part, jax.Array)
    np.testing.assert_array_equal(whole, smooth(X))
    np.testing.assert_array_equal(part, X[1::2])
