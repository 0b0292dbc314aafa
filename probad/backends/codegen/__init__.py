"""Generation of the IR for a row's derivatives and for the loops over rows."""
