"""Chooses the text that tokenizers are measured on."""
