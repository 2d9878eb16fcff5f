"""Scans a source once, and stores its transactions as item codes for further passes."""
