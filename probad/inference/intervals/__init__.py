"""Confidence intervals: Wald, profile likelihood and the delta method."""
