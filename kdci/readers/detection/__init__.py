"""Infers the format, header and layout of an input from a sample, or ranks the candidates.

`sources` has the entry points, and `decision.interpret_table` chooses among the `hypotheses`.
"""
