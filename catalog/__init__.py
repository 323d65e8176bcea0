"""Internal: catalog connections, storage, refs and the error types."""
