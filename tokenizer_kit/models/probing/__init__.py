"""Compares tokenizers by the small language models that they give."""
