"""One module for each job type, defining its input, mining steps and result schema."""
