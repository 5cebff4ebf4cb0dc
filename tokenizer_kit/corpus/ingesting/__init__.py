"""Turns the user's files into the shards of a corpus."""
