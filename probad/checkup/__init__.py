"""The environment report and the self-test of `python -m probad`."""
