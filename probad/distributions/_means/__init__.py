"""The mean of a family in each row, with its exact gradient in the parameters."""
