"""Evidence of GPU speed that needs no GPU: machine code, and the checker's record of accesses."""
