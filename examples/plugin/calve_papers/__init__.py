"""An example of a plug-in for calve. Its pyproject.toml lists what it adds."""
