"""Dataset profiling and support suggestion for `kdci inspect`."""
