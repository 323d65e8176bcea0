"""Internal: schemas, shard files, and snapshot commits and reads."""
