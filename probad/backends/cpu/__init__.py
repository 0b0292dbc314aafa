"""Sums and maps over rows on CPU threads."""
