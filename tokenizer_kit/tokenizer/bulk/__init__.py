"""Encodes and decodes batches on Numba kernels."""
