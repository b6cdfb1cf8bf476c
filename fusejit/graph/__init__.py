"""The passes from program to program: symbolic sizes, dead work, blocks and time tiles."""
