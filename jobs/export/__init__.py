"""Internal: exports, and what is done with them."""
