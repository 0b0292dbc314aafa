"""Support for machine code at run time: loading, memory, exceptions and raw pointers."""
