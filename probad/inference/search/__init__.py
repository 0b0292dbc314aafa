"""The search for a maximum of an `Objective`."""
