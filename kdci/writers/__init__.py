"""Writes batches of results to files, independently of the mining algorithm."""
