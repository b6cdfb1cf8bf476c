"""Recording arrays, and the handlers that give NumPy's functions their meaning on them."""
