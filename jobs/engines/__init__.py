"""Engines place tasks on cores and GPUs. No result depends on them."""
