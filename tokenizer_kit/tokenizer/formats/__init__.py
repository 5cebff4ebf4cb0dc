"""Reads and writes tokenizer files, a module for each format."""
