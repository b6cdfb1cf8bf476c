"""The programs that are measured, as plain NumPy. The tests run them too."""

from benchmarks.programs.core import CORE
from benchmarks.programs.further import FURTHER

WORKLOADS = CORE | FURTHER
STENCILS = ("blur", "harris", "horizontal_diffusion")
