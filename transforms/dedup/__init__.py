"""Internal: signatures of documents, and the ways to compare them."""
