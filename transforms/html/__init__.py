"""Internal: HTML to text."""
