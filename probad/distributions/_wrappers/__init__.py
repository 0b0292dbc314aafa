"""Families built from other families: truncations and mixtures."""
