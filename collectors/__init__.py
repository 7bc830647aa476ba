"""All that produces a Run."""
