"""The depth-first search, on occurrence lists or bitmap tidlists."""
