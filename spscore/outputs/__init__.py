"""Writing a dump's rows: Parquet, CSV, JSON Lines and workbooks."""
