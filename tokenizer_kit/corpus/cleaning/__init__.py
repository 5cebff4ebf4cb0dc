"""Removes copies and junk from a corpus."""
