"""The means of giving a function of arrays a derivative that is not that of its code."""
