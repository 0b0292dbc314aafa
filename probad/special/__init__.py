"""Special functions, with the names of `scipy.special`."""
