"""Extends and prunes a finished tokenizer."""
