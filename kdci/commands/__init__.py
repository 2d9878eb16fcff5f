"""One module for each subcommand, which defines a click command of its own name."""
