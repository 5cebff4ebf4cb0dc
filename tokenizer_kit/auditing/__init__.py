"""Finds the pieces that waste room in a vocabulary, and the tokens that a model never learned."""
