"""Converts input files to encoded transactions, so that miners are independent of formats."""
