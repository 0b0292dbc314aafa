"""Fits of models with latent variables, and what they tell of those."""
