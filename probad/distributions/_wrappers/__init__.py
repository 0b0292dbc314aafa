"""Families built from other families: truncations, mixtures and point masses at 0."""
