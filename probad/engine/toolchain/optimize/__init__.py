"""Passes that make the finished derivatives faster to run or to compile."""
