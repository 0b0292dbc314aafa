"""Quicker versions of the slowest parts of Numba's compiler, for probad's targets alone."""
