"""Finds out what a path, a hub name or a live object holds, and opens it."""
