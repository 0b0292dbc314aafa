"""Passes that run around Enzyme, each to avoid one of its faults."""
