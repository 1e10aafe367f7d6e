"""Run tasks on a Dask cluster whose workers come and go."""
