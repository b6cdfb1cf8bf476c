"""Caches, loads and launches kernels. Internal."""

import time

# `import fusejit` comes here, so no module of this process was read much earlier.
IMPORTED_AT = time.time_ns()
