"""Linear algebra for kernels."""
