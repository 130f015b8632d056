"""Linear models whose rows come in pieces: from a stream, or from the workers of a Dask cluster."""
