"""Shared command infrastructure: options, console output and process handling."""
