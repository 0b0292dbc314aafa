"""Bessel functions of a real argument."""
