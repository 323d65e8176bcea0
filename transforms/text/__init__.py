"""Internal: cutting, joining and measuring text."""
