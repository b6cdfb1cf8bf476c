"""The 64-bit words of the recycler's state, which starts as NumPy's `PyDataMem_Handler`."""

MOST_BLOCKS = 32

# A handler has 127 bytes of name and one of version, and then these.
CONTEXT, MALLOC, CALLOC, REALLOC, FREE = range(16, 21)

# `DEFAULT` is the address of NumPy's own handler. Blocks and their sizes are kept oldest first.
DEFAULT, ADVISE_FUNCTION, ADVICE, IN_USE, COUNT, MOST_BYTES, BYTES_KEPT = range(21, 28)
# `DEBT` is the bytes newly taken for which no kept block has been freed yet.
DEBT, BLOCKS = 28, 29
SIZES = BLOCKS + MOST_BLOCKS
WORDS = SIZES + MOST_BLOCKS
