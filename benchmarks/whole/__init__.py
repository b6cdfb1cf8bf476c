"""Programs that are decorated once, at the top, and run once, and the harness that times them.

The programs are written as people write them, untidiness included, and are never reshaped to suit
the compiler.
"""
