"""Internal: what may leave a corpus."""
