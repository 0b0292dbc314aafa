"""Formulas, and the designs that they make of a table's columns."""
