"""The llama-bench benchmark: `flags` writes the command line for a build of any age, and `measure` runs it."""
