"""Plots of plain arrays on matplotlib axes that the caller provides, and their statistics."""
