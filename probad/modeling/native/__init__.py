"""The log-density and its gradient as one compiled callback."""
