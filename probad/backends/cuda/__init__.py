"""Rows on an NVIDIA GPU. `driver` and `launcher` need only PTX, NumPy and cuda-bindings."""
