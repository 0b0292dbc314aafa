"""Data that stays in Dask's partitions."""
