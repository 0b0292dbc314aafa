"""Sums over rows that are stored in Dask's partitions."""
