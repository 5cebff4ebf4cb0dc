"""Counts the segments of a corpus."""
