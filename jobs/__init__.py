"""Work of several steps."""
