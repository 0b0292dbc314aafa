"""Columns of labels, and the rows that they group."""
