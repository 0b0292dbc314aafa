"""The compiler from a Python function to the machine code of its derivatives. It is private."""
