"""Panels of figures from plain arrays, drawn on the axes that a caller has made."""
