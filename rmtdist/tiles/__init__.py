"""Arithmetic on one tile: kernels, masks and products. Nothing here knows of Dask or files."""
