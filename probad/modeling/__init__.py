"""Parameters, constraints and data: a model and its data become a log-density."""
