"""Python function in, machine code of its derivatives out. Private to probad."""
