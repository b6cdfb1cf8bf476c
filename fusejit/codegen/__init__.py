"""From a kernel's AST to machine code. Internal."""
