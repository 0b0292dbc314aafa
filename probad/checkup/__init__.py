"""What `python -m probad` reports and tests."""
