"""Internal: numba kernels over Arrow buffers. Importing one loads numba, so import them late."""
