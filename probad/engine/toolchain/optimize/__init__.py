"""Passes over the finished derivatives, before LLVM optimises and vectorises them."""
