"""Map or sum a row function over data. Private to probad."""
