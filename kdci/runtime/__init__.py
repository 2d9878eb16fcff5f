"""Runtime support: memory, threads, temporary files and instruction set dispatch."""
