"""Host programs whose arrays are on a GPU.

Their scalar code is the CPU's, and works with the addresses of the arrays' copies on the host.
"""
