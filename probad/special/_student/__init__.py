"""Student's t distribution: its log-density and its tail."""
