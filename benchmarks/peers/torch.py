"""`torch.compile`."""

import torch
from torch.nn import functional

from benchmarks.peers import ported
from benchmarks.programs.core import JACOBI_STEPS
from benchmarks.race import Contender


def softmax(x):
    return torch.softmax(x, dim=1)


def layer_norm(x, gain, bias):
    return functional.layer_norm(x, x.shape[1:], gain, bias, eps=1e-5)


@torch.compile(dynamic=False)
def jacobi_step(u, out):
    out[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def jacobi(u):
    spare = u.clone()
    for _ in range(JACOBI_STEPS):
        jacobi_step(u, spare)
        u, spare = spare, u
    return u


REWRITTEN = {
    "softmax": torch.compile(softmax, dynamic=False),
    "layer_norm": torch.compile(layer_norm, dynamic=False),
    "jacobi": jacobi,
}


def contender(workload, inputs, device):
    function = REWRITTEN.get(workload.name) or torch.compile(
        ported(workload.function, torch), dynamic=False
    )
    # NumPy's copy has huge pages, as every other contender's inputs have.
    tensors = tuple(torch.from_numpy(array.copy()).to(device) for array in inputs)
    return Contender(function, lambda: tensors, to_host=lambda y: y.cpu().numpy())
