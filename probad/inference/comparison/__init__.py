"""Comparing fits by information criteria and by likelihood-ratio tests."""
