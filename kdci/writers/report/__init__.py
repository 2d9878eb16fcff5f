"""The HTML report: one self-contained file that works offline."""
