"""Regression: a family or a likelihood whose parameters follow formulas."""
