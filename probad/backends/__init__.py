"""The back ends, which sum or map a function of one row over data: CPU, CUDA and Dask."""
