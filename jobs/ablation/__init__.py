"""Trains small models on versions of a corpus, and compares them."""
