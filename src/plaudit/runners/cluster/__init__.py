"""One run on a Dask cluster: workers collect, and this process learns. Dask only carries the messages."""
