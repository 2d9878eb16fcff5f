"""Readers of tabular inputs.

A `Table` fills batches of `Cells`. `kdci.readers.detection` infers the header and the layout, and a
`Layout` converts the cells to encoded transactions. Order lines are first grouped by id.
"""
