"""The `ops` benchmark: test-backend-ops, for its timings and its checks.

`choice` reads --op, `cases` writes cases for a shape or a model, and `measure` runs the program.
"""
