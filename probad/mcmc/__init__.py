"""Markov chain Monte Carlo over a plain log-density, and its diagnostics."""
