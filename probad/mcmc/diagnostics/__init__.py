"""Diagnostics of MCMC draws and of importance weights."""
