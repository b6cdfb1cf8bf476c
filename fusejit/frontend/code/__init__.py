"""Facts about Python code: its source, its bytecode, its live variables and whose it is."""
