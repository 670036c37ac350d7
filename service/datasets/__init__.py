"""Tables kept as Parquet parts, and visited in batches here or on Dask."""
