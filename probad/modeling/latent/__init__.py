"""Latent variables: their declarations, and the likelihood with them integrated out."""
