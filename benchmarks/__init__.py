"""Times kdci against other miners. `make bench` runs it."""
