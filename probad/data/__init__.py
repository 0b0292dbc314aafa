"""Parsing, checking and aligning a user's data, wherever it is stored."""
