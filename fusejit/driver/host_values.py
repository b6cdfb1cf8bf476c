"""The types that neither are device arrays nor hold one."""

import numpy as np

HOST_VALUES = (np.ndarray, np.generic, int, float, complex, str, type(None))
