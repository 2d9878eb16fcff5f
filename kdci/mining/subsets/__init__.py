"""Subset count lookup for rule generation and for the generator filter."""
