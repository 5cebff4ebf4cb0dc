"""Reads annotated data sets, a module for each format."""
