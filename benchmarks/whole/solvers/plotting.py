"""A stand-in for a plotting library, whose own time would hide the solver's."""

import os

import numpy as np


def save_image(field, title="", vmin=None, vmax=None):
    field = np.atleast_2d(np.asarray(field, dtype=float))
    low = field.min() if vmin is None else vmin
    high = field.max() if vmax is None else vmax
    grey = np.clip((field - low) / (high - low + 1e-300), 0, 1) * 255
    with open(os.devnull, "wb") as file:
        file.write(f"P5\n# {title}\n{grey.shape[1]} {grey.shape[0]}\n255\n".encode())
        file.write(grey.astype(np.uint8).tobytes())
