"""The target processors: their descriptions, and the GPU's runtime library."""
