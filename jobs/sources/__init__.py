"""Internal: a job's sources, from their keys to the ingest snapshot."""
