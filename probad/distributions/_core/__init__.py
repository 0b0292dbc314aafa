"""The machinery that turns the formulas of a family into its public methods."""
