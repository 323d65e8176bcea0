"""Internal: the rule library, SQL analysis and DuckDB."""
