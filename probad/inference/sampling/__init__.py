"""Markov chain Monte Carlo on a model, and its result."""
