"""Spikes travelling along a squid's axon: Hodgkin and Huxley's cable, with a noisy current."""

from collections import namedtuple

import numpy as np
from numpy import exp

from benchmarks.whole.solvers.plotting import save_image

Stimulus = namedtuple("Stimulus", "start stop amplitude")


class Gate:
    def __init__(self, opening, closing, power, V):
        self.opening, self.closing, self.power = opening, closing, power
        self.state = opening(V) / (opening(V) + closing(V))

    def update(self, V, dt):
        alpha, beta = self.opening(V), self.closing(V)
        steady = alpha / (alpha + beta)
        self.state = steady + (self.state - steady) * exp(-dt * (alpha + beta))


class Channel:
    def __init__(self, name, conductance, reversal, gates=()):
        self.name = name
        self.conductance, self.reversal, self.gates = conductance, reversal, gates

    def current(self, V):
        g = self.conductance
        for gate in self.gates:
            g = g * gate.state**gate.power
        return g * (V - self.reversal)


def squid_channels(V):
    m = Gate(
        lambda V: 0.1 * (V + 40) / (1 - exp(-(V + 40) / 10)),
        lambda V: 4 * exp(-(V + 65) / 18),
        3,
        V,
    )
    h = Gate(lambda V: 0.07 * exp(-(V + 65) / 20), lambda V: 1 / (1 + exp(-(V + 35) / 10)), 1, V)
    n = Gate(
        lambda V: 0.01 * (V + 55) / (1 - exp(-(V + 55) / 10)),
        lambda V: 0.125 * exp(-(V + 65) / 80),
        4,
        V,
    )
    return [
        Channel("sodium", 120.0, 50.0, [m, h]),
        Channel("potassium", 36.0, -77.0, [n]),
        Channel("leak", 0.3, -54.4),
    ]


def main(compartments=600, duration=150.0):
    np.random.seed(7)
    dt = 0.01  # ms
    capacitance = 1.0
    coupling = 20.0
    celsius = 6.3
    noise = 0.5
    stimuli = [Stimulus(start, start + 1.0, 80.0) for start in np.arange(0.1, duration, 18.0)]
    times = np.arange(0, duration, dt)
    electrodes = [compartments // 4, compartments // 2, compartments - 1]

    V = np.full(compartments, -65.0)
    channels = squid_channels(V)
    traces = np.empty((len(times), len(electrodes)))
    spike_counts = np.zeros(compartments, dtype=int)
    arrivals = []
    kymograph = []

    for k, t in enumerate(times):
        injected = noise * np.random.randn(compartments)
        for stimulus in stimuli:
            if stimulus.start <= t < stimulus.stop:
                injected[:5] += stimulus.amplitude

        axial = np.zeros(compartments)
        axial[1:-1] = V[2:] - 2 * V[1:-1] + V[:-2]
        axial[0] = V[1] - V[0]
        axial[-1] = V[-2] - V[-1]

        ionic = sum(channel.current(V) for channel in channels)
        V_old = V
        V = V + dt / capacitance * (coupling * axial + injected - ionic)
        for channel in channels:
            for gate in channel.gates:
                gate.update(V, dt)

        crossed = (V_old < 0) & (V >= 0)
        spike_counts += crossed
        if crossed[electrodes[1]]:
            arrivals.append(t)
            print(f"a spike passes the middle at {t:.2f} ms")
        traces[k] = V[electrodes]
        if k % 50 == 0:
            kymograph.append(V)

    save_image(np.array(kymograph), "potential", vmin=-80, vmax=40)
    return V, traces, spike_counts, arrivals
