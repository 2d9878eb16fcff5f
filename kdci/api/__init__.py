"""The Python interface. `kdci` itself exports its public names."""
