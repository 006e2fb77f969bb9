"""A run's folder, and filling it here or on a dask cluster."""
