"""Records, the DuckDB store and the bundle format."""
