"""Scripts whose `main` sets up, loops, logs and plots. Each takes a few seconds in NumPy."""

from benchmarks.whole.registry import Programs
from benchmarks.whole.solvers import (
    axon,
    blast_wave,
    cylinder_wake,
    glacier,
    heated_cavity,
    inpainting,
    melting_crystal,
    waveguide,
)

PROGRAMS = Programs("whole-solvers")

for module, full, toy in [
    (heated_cavity, (96, 1000), (8, 4)),
    (blast_wave, (128, 0.2), (10, 0.05)),
    (cylinder_wake, (300, 80, 500), (24, 10, 6)),
    (waveguide, (320, 220, 1600), (36, 32, 12)),
    (melting_crystal, (6, 300), (2, 25)),
    (inpainting, (320, 400), (16, 12)),
    (glacier, (180, 300.0), (14, 6.0)),
    (axon, (600, 150.0), (16, 0.3)),
]:
    PROGRAMS.add(full=full, toy=toy, name=module.__name__.rpartition(".")[2])(module.main)
