"""Mines a database whose vertical representation does not fit the memory budget."""
