"""Removing things from a warehouse: `gc` and `purge`."""
