"""Normalizes text and cuts it into the segments that no piece crosses."""
