"""Passes results from miners to sinks as batches of compact records."""
