"""Rows on an NVIDIA GPU. `driver` and `launcher` need only PTX, NumPy and cuda-bindings."""

from probad.backends.cuda.driver import status

__all__ = ["status"]
