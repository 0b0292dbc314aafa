"""Models, parameters and priors, and how they are bound to data to give a log-density."""
