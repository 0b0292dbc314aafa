"""Warm-up adaptation of the step size, the mass matrix and the transform."""
