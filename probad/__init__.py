"""Maximum likelihood with exact derivatives, for log-densities written in plain Python."""
