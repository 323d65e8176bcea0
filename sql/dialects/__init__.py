"""Internal: DuckDB's SQL, said in Spark's and Trino's."""
