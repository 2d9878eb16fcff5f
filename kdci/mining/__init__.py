"""The mining algorithms: planning in Python, counting in Cython."""
