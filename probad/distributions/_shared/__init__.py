"""Kernels and starting values that several families use."""
